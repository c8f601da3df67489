from collections.abc import Iterable

from ignite.engine import Engine, Events

from acutance.engine import state_of
from acutance.handlers.schedules import Schedule


class LearningRateSchedule:
    """Before each batch, sets every rate to its first value times `schedule(batches done so far)`.

    `optimizers` names the ones to schedule. The default is all.

    Example:
        LearningRateSchedule(warm_up(500, then=cosine(100_000))).attach(trainer)
    """

    def __init__(self, schedule: Schedule, optimizers: Iterable[str] | None = None) -> None:
        self._schedule, self._optimizers = schedule, optimizers
        self._first_rates: dict[str, list[float]] = {}

    def attach(self, trainer: Engine) -> None:
        optimizers = state_of(trainer).optimizers
        for name in self._optimizers or optimizers:
            self._first_rates[name] = [group.get("initial_lr", group["lr"]) for group in optimizers[name].param_groups]
        trainer.add_event_handler(Events.ITERATION_STARTED, self._set_rates)

    def _set_rates(self, trainer: Engine) -> None:
        factor = self._schedule(trainer.state.iteration - 1)
        for name, rates in self._first_rates.items():
            for group, rate in zip(state_of(trainer).optimizers[name].param_groups, rates, strict=True):
                # `initial_lr` reaches checkpoints, for a schedule that is attached after resuming.
                group.update(lr=float(rate * factor), initial_lr=rate)
