"""Train the MTU video deblurrer: python experiments/vdblr.py --nproc 8"""

from collections.abc import Sequence
from functools import partial

import torch
from ignite.engine import Events

from acutance import handlers
from acutance.data.clips import ClipDataset
from acutance.data.layouts import find_data
from acutance.data.splits import choose_splits
from acutance.data.videos import VideoLoader
from acutance.engine import create_evaluator, create_trainer
from acutance.engine.soap import SOAP
from acutance.metrics.per_picture import PSNR, SSIM, PictureCount
from acutance.networks import MTU
from acutance.recipes.vdblr import VdblrRecipe
from acutance.runs.run import Data, Run, kept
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
    recipe, folder = run.recipe, run.folder
    torch.manual_seed(recipe.seed)
    network = MTU(**recipe.network.model_dump())
    network.initialise(recipe.start)
    run.prepare(network)

    task = VideoDeblurring(network, side_loss=recipe.side_loss, motion_loss=recipe.motion_loss)
    groups, adam = task.parameter_groups(), partial(torch.optim.Adam, fused=True)
    optimizers = {"image": (SOAP if recipe.optimizer == "soap" else adam)(groups["image"], lr=recipe.lr)}
    if recipe.motion_loss:
        optimizers["motion"] = adam(groups["motion"], lr=recipe.lr * recipe.motion_lr_factor)
    trainer = create_trainer(task, optimizers, precision=recipe.precision, seed=recipe.seed)
    metrics = {"psnr": PSNR(recipe.protocol), "ssim": SSIM(recipe.protocol), "frames": PictureCount()}
    evaluator = create_evaluator(task, metrics, precision=recipe.precision)

    step = Events.ITERATION_COMPLETED
    with run.create_writer() as writer:
        handlers.LearningRateSchedule(run.learning_rate()).attach(trainer)
        handlers.SkipBadUpdates(recipe.max_loss).attach(trainer)
        if recipe.clip_norm or recipe.clip_value:
            handlers.GradientClipping(recipe.clip_norm, recipe.clip_value).attach(trainer)
        handlers.ScalarLogger(writer, folder / "log.jsonl").attach(trainer, step(every=recipe.log_every))
        handlers.ProgressBar().attach(trainer)
        pictures = handlers.ImageLogger(writer, folder / "samples", keep=recipe.keep_samples, zoom=recipe.picture_zoom)
        pictures.attach_validation(trainer, evaluator)
        if recipe.pictures_every:
            pictures.attach(trainer, step(every=recipe.pictures_every))
        if run.data.validation is not None:
            validation = handlers.Validation(evaluator, run.data.validation, at_start=recipe.validate_first)
            validation.attach(trainer, step(every=recipe.validate_every))
        best = handlers.BestCheckpoints(
            folder / "checkpoints", "psnr", kept(recipe.keep_best), model_file=folder / "best.safetensors"
        )
        best.attach(trainer, evaluator)
        run.fit(trainer, best)


def main(argv: Sequence[str] | None = None) -> None:
    start(VdblrRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
