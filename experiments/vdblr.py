"""Train the MTU video deblurrer: python experiments/vdblr.py --nproc 8"""

from collections.abc import Sequence
from functools import partial

import torch

from acutance.data.clips import ClipDataset
from acutance.data.layouts import find_data
from acutance.data.splits import choose_splits
from acutance.data.videos import VideoLoader
from acutance.engine.soap import SOAP
from acutance.networks import MTU
from acutance.recipes.vdblr import VdblrRecipe
from acutance.runs.own_network import own_network, window_of
from acutance.runs.run import Data, Run
from acutance.runs.standard import fit_with_standard_handlers, perceptual_loss
from acutance.runs.start import start
from acutance.tasks import VideoDeblurring
from acutance.tasks.distances import frame_distance, log_mse
from acutance.tasks.recurrent import RecurrentRestoration


def load_data(recipe: VdblrRecipe, cache_bytes: int) -> Data:
    find = partial(find_data, blur_folder=recipe.blur_folder, folders=recipe.folders, check_sizes=False)
    splits = choose_splits(recipe, find, val_frames=recipe.val_frames)
    clips = ClipDataset(
        splits.train,
        frames=recipe.frames,
        patch=recipe.patch,
        shake=recipe.shake,
        teacher=recipe.has_teacher,
        augment=recipe.augment,
        cache_bytes=cache_bytes,
        follow=recipe.aligns,
    )
    window = window_of(recipe)
    validation = VideoLoader(splits.validation, window, recipe.shake.val_speed, recipe.val_frames, recipe.val_crop)
    test = VideoLoader(splits.test, window, recipe.shake.val_speed)
    report = splits.report + validation.cuts()
    return Data(clips, validation if splits.validation else None, test if splits.test else None, report)


def create_task(run: Run[VdblrRecipe]) -> VideoDeblurring | RecurrentRestoration:
    recipe, more = run.recipe, perceptual_loss(run)
    distance = log_mse if recipe.loss == "log-mse" else frame_distance
    if recipe.import_path:
        return RecurrentRestoration(own_network(recipe), {"image": distance, **more})
    network = MTU(**recipe.network.sizes())
    network.initialise(recipe.start)
    return VideoDeblurring(
        network, side_loss=recipe.side_loss, motion_loss=recipe.motion_loss, more_losses=more, distance=distance
    )


def train(run: Run[VdblrRecipe]) -> None:
    recipe = run.recipe
    torch.manual_seed(recipe.seed)
    task = create_task(run)
    run.prepare(task.network)

    groups, adam = task.parameter_groups(), partial(torch.optim.Adam, fused=True)
    optimizers = {"image": (SOAP if recipe.optimizer == "soap" else adam)(groups["image"], lr=recipe.lr)}
    if recipe.has_teacher:
        optimizers["motion"] = adam(groups["motion"], lr=recipe.lr * recipe.motion_lr_factor)
    fit_with_standard_handlers(run, run.create_trainer(task, optimizers), task)


def main(argv: Sequence[str] | None = None) -> None:
    start(VdblrRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
