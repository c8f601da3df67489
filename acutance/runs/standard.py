"""The handlers that every experiment has, as its recipe sets them."""

import time
from collections.abc import Mapping
from typing import Any, Literal

from ignite.engine import Engine, Events
from tensorboardX import SummaryWriter

from acutance import handlers
from acutance.engine import Task, create_evaluator
from acutance.metrics.per_picture import MeanLoss, MeanValues, PictureCount, metrics_of
from acutance.runs.dry_run import dry_run
from acutance.runs.kernels import compile_for_training, search_algorithms_in_steps
from acutance.runs.run import Run, kept
from acutance.tasks.image import Loss


def perceptual_loss(run: Run[Any]) -> Mapping[str, Loss]:
    """The term `lpips`, if the recipe gives it a weight."""
    return {"lpips": run.scorer.perceptual} if run.scorer.perceptual and run.recipe.lpips.loss_weight else {}


def fit_with_standard_handlers(run: Run[Any], trainer: Engine, task: Task) -> None:
    """Add the rate's schedule, the safeguards, logs, validation and checkpoints to `trainer`, and run it."""
    recipe = run.recipe
    metrics = {**metrics_of(run.scorer), "frames": PictureCount(), "values": MeanValues()}
    if recipe.WATCHED == "loss":
        metrics["loss"] = MeanLoss({"lpips": recipe.lpips.loss_weight})
    evaluator = create_evaluator(task, metrics, precision=recipe.precision)
    search_algorithms_in_steps(trainer)
    is_compiled = compile_for_training(run, trainer, evaluator)
    _attach_optimisation(run, trainer, evaluator)
    if run.flags.dry_run:
        dry_run(run, trainer, evaluator, is_compiled)
        return
    handlers.GracefulStop(run.deadline and run.deadline - time.time()).attach(trainer)
    with run.create_writer() as writer:
        _attach_logs(run, trainer, evaluator, writer)
        if run.data.validation is not None:
            validation = handlers.Validation(evaluator, run.data.validation, at_start=recipe.validate_first)
            validation.attach(trainer, Events.ITERATION_COMPLETED(every=recipe.validate_every))
        best = handlers.BestCheckpoints(
            run.folder / "checkpoints",
            recipe.BEST_BY[0],
            kept(recipe.keep_best),
            best_is=_best_is(recipe.BEST_BY[0]),
            model_file=run.folder / "best.safetensors",
            also=recipe.BEST_BY[1:],
        )
        best.attach(trainer, evaluator)
        run.fit(trainer, best)


def _best_is(score: str) -> Literal["lowest", "highest"]:
    return "lowest" if score == "loss" else "highest"


def _attach_optimisation(run: Run[Any], trainer: Engine, evaluator: Engine) -> None:
    recipe, schedule = run.recipe, run.recipe.schedule
    handlers.LearningRateSchedule(run.learning_rate()).attach(trainer)
    if schedule.kind == "plateau":
        handlers.ReduceOnPlateau(
            recipe.WATCHED,
            best_is=_best_is(recipe.WATCHED),
            factor=schedule.factor,
            patience=schedule.patience,
        ).attach(trainer)
    if recipe.lpips.loss_weight:
        handlers.LossWeightSchedule("lpips", lambda step: recipe.lpips.loss_weight).attach(trainer)
    handlers.SkipBadUpdates(recipe.max_loss, final_patience=10).attach(trainer)
    if recipe.clip_norm or recipe.clip_value:
        handlers.GradientClipping(recipe.clip_norm, recipe.clip_value).attach(trainer)
    if recipe.ema:
        handlers.MovingAverage(recipe.ema).attach(trainer, evaluator)


def _attach_logs(run: Run[Any], trainer: Engine, evaluator: Engine, writer: SummaryWriter) -> None:
    recipe, folder, step = run.recipe, run.folder, Events.ITERATION_COMPLETED
    handlers.ScalarLogger(writer, folder / "log.jsonl").attach(trainer, step(every=recipe.log_every))
    handlers.ProgressBar(hide=["psnr/"]).attach(trainer)
    pictures = handlers.ImageLogger(writer, folder / "samples", keep=recipe.keep_samples, zoom=recipe.picture_zoom)
    pictures.attach_validation(trainer, evaluator)
    if recipe.pictures_every:
        pictures.attach(trainer, step(every=recipe.pictures_every))
    run.save_results("val", evaluator)
