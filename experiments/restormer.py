"""Train the Restormer denoiser: python experiments/restormer.py --nproc 8"""

from __future__ import annotations

from collections.abc import Sequence

# These packages import torch on first use, so that --help answers at once.
from acutance import data, engine, handlers, losses, training
from acutance.systems import restormer


def load_data(recipe: restormer.RestormerRecipe, survey: data.Survey) -> data.Data:
    noise = data.GaussianNoise(recipe.sigmas, between=recipe.sigma_is_range)
    return data.load_images(recipe, survey, noise, val_degradation=data.GaussianNoise([recipe.scored_sigma]))


def train(run: training.Run[restormer.RestormerRecipe]) -> None:
    """Runs on every process."""
    recipe, network = run.recipe, run.build_network(restormer.Restormer)
    task: engine.Task = training.ImageRestoration(network, {"l1": losses.l1, **run.losses})
    task = run.adversarial(task)  # with a discriminator, if the recipe's losses have a gan

    # With stop signals, the NaN guard, EMA, scalar logs and a progress bar.
    trainer, evaluator = run.create_engines(task, run.create_optimizers(task))
    if recipe.phases:
        handlers.Phases(run.phases).attach(trainer)
    handlers.Mixup(recipe.mixup.alpha, recipe.mixup.probability, seed=recipe.seed).attach(trainer)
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
    training.main(restormer.RestormerRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
