"""Train D2C-SR for super-resolution: python experiments/d2csr.py --nproc 8"""

from __future__ import annotations

from collections.abc import Callable, Sequence

# These packages import torch on first use, so that --help answers at once.
from acutance import data, engine, handlers, losses, training
from acutance.systems import d2csr


def load_data(recipe: d2csr.D2csrRecipe, survey: data.Survey) -> data.Data:
    return data.load_images(recipe, survey, data.Bicubic(recipe.scale))


def divergence_weight(divergence: d2csr.Divergence) -> Callable[[int], float]:
    """Switched on for a while in each period, and weaker as the run goes on."""
    is_on = handlers.pulses(divergence.start, divergence.period or 1, divergence.active or 1)
    every = divergence.decay_every
    return lambda step: is_on(step) * divergence.weight * (divergence.decay ** (step // every) if every else 1)


def train(run: training.Run[d2csr.D2csrRecipe]) -> None:
    """Runs on every process."""
    recipe, divergence, network = run.recipe, run.recipe.divergence, run.build_network(d2csr.D2CSR)
    if recipe.trains_branches:
        loss = d2csr.DivergenceLoss(divergence.sibling_margin, divergence.cousin_margin, divergence.sibling_share)
        task: engine.Task = d2csr.SuperResolution(network, loss, run.losses)
    else:
        task = training.ImageRestoration(network, {"mse": losses.mse, **run.losses})
    task = run.adversarial(task)  # with a discriminator, if the recipe's losses have a gan

    # With stop signals, the NaN guard, EMA, scalar logs and a progress bar.
    trainer, evaluator = run.create_engines(task, run.create_optimizers(task))
    if recipe.phases:
        handlers.Phases(run.phases).attach(trainer)
    if recipe.trains_branches:
        handlers.LossWeightSchedule("divergence", divergence_weight(divergence)).attach(trainer)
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
    training.main(d2csr.D2csrRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
