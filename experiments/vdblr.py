"""Train the MTU video deblurrer: python experiments/vdblr.py --nproc 8"""

from collections.abc import Sequence
from functools import partial

import torch

from acutance.data.clips import ClipDataset
from acutance.data.layouts import find_data
from acutance.data.splits import choose_splits
from acutance.data.videos import VideoLoader
from acutance.engine import create_trainer
from acutance.engine.soap import SOAP
from acutance.networks import MTU
from acutance.recipes.vdblr import VdblrRecipe
from acutance.runs.run import Data, Run
from acutance.runs.standard import fit_with_standard_handlers, perceptual_loss
from acutance.runs.start import start
from acutance.tasks import VideoDeblurring


def load_data(recipe: VdblrRecipe, cache_bytes: int) -> Data:
    splits = choose_splits(recipe, partial(find_data, blur_folder=recipe.blur_folder, folders=recipe.folders))
    clips = ClipDataset(
        splits.train,
        frames=recipe.frames,
        patch=recipe.patch,
        shake=recipe.shake,
        teacher=recipe.motion_loss,
        augment=recipe.augment,
        cache_bytes=cache_bytes,
    )
    validation = VideoLoader(splits.validation, MTU.window, recipe.shake.val_speed, recipe.val_frames, recipe.val_crop)
    test = VideoLoader(splits.test, MTU.window, recipe.shake.val_speed)
    report = splits.report + validation.cuts()
    return Data(clips, validation if splits.validation else None, test if splits.test else None, report)


def train(run: Run[VdblrRecipe]) -> None:
    recipe = run.recipe
    torch.manual_seed(recipe.seed)
    network = MTU(**recipe.network.model_dump())
    network.initialise(recipe.start)
    run.prepare(network)

    task = VideoDeblurring(
        network, side_loss=recipe.side_loss, motion_loss=recipe.motion_loss, more_losses=perceptual_loss(run)
    )
    groups, adam = task.parameter_groups(), partial(torch.optim.Adam, fused=True)
    optimizers = {"image": (SOAP if recipe.optimizer == "soap" else adam)(groups["image"], lr=recipe.lr)}
    if recipe.motion_loss:
        optimizers["motion"] = adam(groups["motion"], lr=recipe.lr * recipe.motion_lr_factor)
    trainer = create_trainer(task, optimizers, precision=recipe.precision, seed=recipe.seed)
    fit_with_standard_handlers(run, trainer, task)


def main(argv: Sequence[str] | None = None) -> None:
    start(VdblrRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
