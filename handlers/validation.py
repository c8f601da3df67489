from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events

from acutance.engine import TrainerEvents, TrainerState, state_of
from acutance.engine.distributed.collectives import gather
from acutance.engine.hardware import device_of
from acutance.engine.random_state import random_state, set_random_state
from acutance.errors import DamagedFile, UserError


class Validation:
    """Runs `evaluator` over `loader` at `event`, and also before the first step and at the end, once a step at most.

    Scores land in `trainer.state.validation`, and `VALIDATION_COMPLETED` is fired. Every process takes part: an
    `EvaluationLoader` gives each its share, and they wait for the slowest without a time limit. When the run is asked
    to stop, the validation is dropped, and made after the resume. Without a `loader`, it does nothing.

    Example:
        Validation(evaluator, loader).attach(trainer, Events.ITERATION_COMPLETED(every=1000))
    """

    def __init__(
        self, evaluator: Engine, loader: Iterable[Any] | None, *, at_start: bool = True, at_end: bool = True
    ) -> None:
        self._loader = loader
        self._sets = {"": (evaluator, () if loader is None else loader)}
        self._at_start, self._at_end = at_start, at_end
        self._last_step: int | None = None
        self._unfinished: Mapping[str, Any] | None = None
        """The random state with which a validation began that has not ended."""

    def add(self, name: str, evaluator: Engine, loader: Iterable[Any]) -> None:
        """Also score this set, as `<name>/psnr` and so on. Give it an evaluator that no checkpoints are ranked by."""
        # First, so that all is scored when the main evaluator's handlers write their checkpoints.
        self._sets = {f"{name}/": (evaluator, loader), **self._sets}

    def attach(self, trainer: Engine, event: Any = Events.EPOCH_COMPLETED) -> None:
        if self._loader is None or state_of(trainer).skips_validation:
            return
        state_of(trainer).remember("validation", self)
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(event, self._validate_once)
        if self._at_end:
            trainer.add_event_handler(Events.COMPLETED, self._validate_once)

    def state_dict(self) -> dict[str, Any]:
        return {"last_step": self._last_step, "unfinished": self._unfinished}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._last_step, self._unfinished = state["last_step"], state["unfinished"]

    def _start(self, trainer: Engine) -> None:
        if self._unfinished is not None:
            if idist.get_rank() == 0:
                set_random_state(self._unfinished, device_of(state_of(trainer).task.modules))
            self._validate(trainer)
        elif self._at_start and (self._last_step is None or trainer.state.iteration == 0):
            self._validate_once(trainer)

    def _validate_once(self, trainer: Engine) -> None:
        if self._last_step != trainer.state.iteration:
            self._validate(trainer)

    def _validate(self, trainer: Engine) -> None:
        state = state_of(trainer)
        self._last_step, self._unfinished = state.iteration, random_state(device_of(state.task.modules))
        scores: dict[str, float] = {}
        for prefix, (evaluator, loader) in self._sets.items():
            try:
                # An iterator, because Ignite refuses a loader of length 0, and a process may have no share.
                metrics = evaluator.run(self._batches(state, loader)).metrics
            except _Dropped:
                evaluator.fire_event(Events.TERMINATE)
                return
            numbers = {prefix + name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
            scores = numbers | scores
        self._unfinished, state.validation = None, scores
        _require_whole_set(state.validation)
        trainer.fire_event(TrainerEvents.VALIDATION_COMPLETED)

    def _batches(self, state: TrainerState, loader: Iterable[Any]) -> Iterator[Any]:
        is_whole = False
        try:
            for batch in loader:
                if state.stop_request is not None:
                    break
                yield batch
            else:
                is_whole = True
        except DamagedFile as error:
            cause = str(error).removesuffix(" Replace or remove it.")
            state.stop_request = UserError(
                cause, "Scores without this file would not compare with the run's others. Put a good copy there."
            )
        if reasons := gather([] if is_whole else [state.stop_request]):
            state.stopped_by = reasons[0]
            raise _Dropped


def _require_whole_set(scores: dict[str, float]) -> None:
    first, *others = gather([scores])
    for name, value in first.items():
        if any(abs(other.get(name, value) - value) > 1e-4 * abs(value) for other in others):
            raise UserError(
                f"The metric {name} differs between processes, so it covers only a share of the validation set. "
                "Use metrics.MeanOf, or put Ignite's @sync_all_reduce on its compute."
            )


class _Dropped(BaseException):
    """Not an `Exception`, which Ignite would hand to the evaluator's handlers twice."""
