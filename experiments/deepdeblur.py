"""Train a coarse-to-fine deblurrer, MSResNet or SRN: python experiments/deepdeblur.py --nproc 8"""

from __future__ import annotations

from collections.abc import Sequence

# These packages import torch on first use, so that --help answers at once.
from acutance import data, engine, handlers, losses, training
from acutance.systems import deepdeblur


def load_data(recipe: deepdeblur.DeepDeblurRecipe, survey: data.Survey) -> data.Data:
    shake = recipe.shake
    camera = data.CameraShake(shake.min_speed, shake.max_speed) if shake.has_only_speeds else data.HandheldCamera(shake)
    cameras = camera, data.CameraShake(shake.val_speed, shake.val_speed)
    saturation, noise = data.ScaleSaturation(recipe.saturation), data.NoisyInput(recipe.noise)
    return data.load_images(recipe, survey, *cameras, [data.flip_and_turn, data.shuffle_colours, saturation, noise])


def train(run: training.Run[deepdeblur.DeepDeblurRecipe]) -> None:
    """Runs on every process."""
    recipe = run.recipe
    kinds: dict[str, type[deepdeblur.MultiScaleNetwork]]
    kinds = {"msresnet": deepdeblur.MSResNet, "srn": deepdeblur.SRN, "gated-srn": deepdeblur.GatedSRN}
    network = run.build_network(kinds[recipe.network.architecture])
    loss = {"l1": losses.l1, "mse": losses.mse, "rmse": losses.rmse, "log-mse": losses.log_mse}[recipe.loss]
    if recipe.import_path:  # --network has put another in its place, with one scale
        task: engine.Task = training.ImageRestoration(network, {recipe.loss: loss, **run.losses})
    else:
        task = deepdeblur.MultiScaleDeblurring(network, loss, run.losses)
    task = run.adversarial(task)  # with a discriminator, if the recipe's losses have a gan

    # With stop signals, the NaN guard, EMA, scalar logs and a progress bar.
    trainer, evaluator = run.create_engines(task, run.create_optimizers(task))
    if recipe.phases:
        handlers.Phases(run.phases).attach(trainer)
    handlers.LearningRateSchedule(run.lr_schedule).attach(trainer)
    if recipe.clip_norm or recipe.clip_value:
        handlers.GradientClipping(recipe.clip_norm, recipe.clip_value).attach(trainer)
    images = handlers.ImageLogger(run.writer, run.folder / "samples", keep=recipe.keep_samples, zoom=recipe.image_zoom)
    images.attach(trainer, engine.every(recipe.log_images_every))
    images.attach_validation(trainer, evaluator)
    validation = handlers.Validation(evaluator, run.data.validation, at_start=recipe.validate_first)
    validation.attach(trainer, engine.every(recipe.validate_every))
    handlers.BestCheckpoints(run.folder / "checkpoints", recipe.best_by, recipe.keep_best).attach(trainer, evaluator)
    run.fit(trainer)  # resumes, keeps the latest checkpoints, and runs the test


def main(argv: Sequence[str] | None = None) -> None:
    training.main(deepdeblur.DeepDeblurRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
