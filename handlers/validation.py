from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from ignite.engine import Engine, Events

from acutance.engine import TrainerEvents, state_of


class Validation:
    """Runs `evaluator` over `loader` at `event`, and also before the first step and at the end, once a step at most.

    Scores land in `trainer.state.validation`, and `VALIDATION_COMPLETED` is fired. Every process takes part: an
    `EvaluationLoader` gives each its share.

    Example:
        Validation(evaluator, loader).attach(trainer, Events.ITERATION_COMPLETED(every=1000))
    """

    def __init__(self, evaluator: Engine, loader: Iterable[Any], *, at_start: bool = True, at_end: bool = True) -> None:
        self._evaluator, self._loader = evaluator, loader
        self._at_start, self._at_end = at_start, at_end
        self._last_step: int | None = None

    def attach(self, trainer: Engine, event: Any = Events.EPOCH_COMPLETED) -> None:
        state_of(trainer).remember("validation", self)
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(event, self._validate)
        if self._at_end:
            trainer.add_event_handler(Events.COMPLETED, self._validate)

    def state_dict(self) -> dict[str, Any]:
        return {"last_step": self._last_step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._last_step = state["last_step"]

    def _start(self, trainer: Engine) -> None:
        if self._at_start and (self._last_step is None or trainer.state.iteration == 0):
            self._validate(trainer)

    def _validate(self, trainer: Engine) -> None:
        if self._last_step == trainer.state.iteration:
            return
        self._last_step = trainer.state.iteration
        # An iterator, because Ignite refuses a loader of length 0, and a process may have no share.
        metrics = self._evaluator.run(iter(self._loader)).metrics
        state_of(trainer).validation = {
            name: float(value) for name, value in metrics.items() if isinstance(value, Real)
        }
        trainer.fire_event(TrainerEvents.VALIDATION_COMPLETED)
