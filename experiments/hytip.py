"""Train the HyTIP video codec: python experiments/hytip.py --nproc 8"""

from __future__ import annotations

from collections.abc import Sequence

# These packages import torch on first use, so that --help answers at once.
from acutance import data, engine, handlers, training
from acutance.systems import hytip


def load_data(recipe: hytip.HytipRecipe, survey: data.Survey) -> data.Data:
    return hytip.load_videos(recipe, survey)


def train(run: training.Run[hytip.HytipRecipe]) -> None:
    """Runs on every process."""
    recipe, network = run.recipe, run.build_network(hytip.HyTIP)
    task = hytip.VideoCoding.from_recipe(network, recipe, run.losses)
    optimizer = hytip.optimizer_of(recipe, network.parameters())

    # With stop signals, the NaN guard, EMA, scalar logs and a progress bar.
    trainer, evaluator = run.create_engines(task, optimizer)
    handlers.Phases(hytip.phases_of(run)).attach(trainer)  # each with its modules, loss terms, clips and optimiser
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
    training.main(hytip.HytipRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
