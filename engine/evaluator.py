"""Running a task's predictions over a dataset, with recurrent state carried from batch to batch."""

from collections.abc import Mapping
from inspect import getattr_static
from typing import Any, Literal

import torch
from ignite.engine import Engine, Events
from ignite.metrics import Loss, MeanAbsoluteError, MeanSquaredError, Metric

from acutance.engine.batches import to_device
from acutance.engine.hardware import device_of
from acutance.engine.precision import autocast, choose_precision
from acutance.engine.replicas import place
from acutance.engine.task import Predictor
from acutance.engine.trainer import QUIET_LOGGER

_ERRORS = (Loss, MeanAbsoluteError, MeanSquaredError)


def create_evaluator(
    task: Predictor,
    metrics: Mapping[str, Metric] | None = None,
    *,
    precision: str = "fp32",
    device: str | torch.device | None = None,
) -> Engine:
    """An Ignite engine whose output has the keys `y_pred`, `y`, `x`, `names`, `losses` and `values`.

    Ignite's own metrics read the first two. Modules are in evaluation mode while it runs, and each returns to the
    mode that it was in.
    """
    place(task.modules, device)
    precision = choose_precision(precision, device_of(task.modules))
    carried: Any = None
    modes: dict[torch.nn.Module, bool] = {}

    def predict(evaluator: Engine, batch: Any) -> dict[str, Any]:
        nonlocal carried
        where = device_of(task.modules)
        with torch.no_grad(), autocast(precision, where):
            prediction, carried = task.predict(to_device(batch, where), carried)
        result = prediction.result
        return {
            "y_pred": result.to(torch.promote_types(result.dtype, torch.float32)),
            "y": prediction.target,
            "x": prediction.input,
            "names": prediction.names,
            "losses": prediction.losses,
            "values": prediction.values,
            "criterion_kwargs": {},  # for Ignite's `Loss`
        }

    def start() -> None:
        nonlocal carried
        carried = None
        modes.update({module: module.training for module in task.modules.modules()})
        task.modules.eval()

    def finish() -> None:
        nonlocal carried
        carried = None
        for module, training in modes.items():
            module.training = training
        # Ignite would take this run's length for that of the next loader without a `len`.
        evaluator.state.epoch_length = evaluator.state.max_epochs = None

    evaluator = Engine(predict)
    evaluator.logger = QUIET_LOGGER
    evaluator.add_event_handler(Events.STARTED, start)
    evaluator.add_event_handler(Events.COMPLETED | Events.TERMINATE, finish)
    for name, metric in (metrics or {}).items():
        metric.attach(evaluator, name)
    return evaluator


def metrics_on(evaluator: Engine) -> dict[str, Metric]:
    """All that have been attached, by name. The evaluator may be any Ignite engine, which lists them nowhere else."""
    handlers = (handler for handlers in evaluator._event_handlers.values() for handler in handlers)
    found = ((getattr(call, "__self__", None), call, arguments) for call, arguments, _ in handlers)
    return {args[-1]: owner for owner, call, args in found if isinstance(owner, Metric) and call == owner.completed}


def best_of(evaluator: Engine, score: str) -> Literal["highest", "lowest"]:
    """As the metric's `higher_is_better` says. Ignite's losses and errors are known, and others count as scores."""
    # Statically, since Ignite's metrics make up any attribute that they are asked for.
    metric = metrics_on(evaluator).get(score)
    return "highest" if getattr_static(metric, "higher_is_better", not isinstance(metric, _ERRORS)) else "lowest"
