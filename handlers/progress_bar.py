import math
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from ignite.engine import Engine, Events

from acutance.console import Progress, say
from acutance.engine import TrainerEvents, state_of

_GAINS_AVERAGED = 30


class ProgressBar:
    """Shows the loss, the speed and the time left for the whole run, and a line for each validation and phase.

    Ignite's own bar starts again at each epoch, and fills a batch job's log with control characters. Scores whose
    names start with one of `hide` are not printed.

    Where the task logs a `gain` in dB, its running mean is shown in place of the loss, which may be a sum of terms that
    hardly move.

    Example:
        ProgressBar().attach(trainer)
    """

    def __init__(self, title: str = "training", *, hide: Sequence[str] = ()) -> None:
        self._title, self._hide = title, tuple(hide)
        self._progress: Progress | None = None
        self._gains: deque[float] = deque(maxlen=_GAINS_AVERAGED)

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_STARTED, self._open)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        trainer.add_event_handler(TrainerEvents.VALIDATION_COMPLETED, self._show_scores)
        trainer.add_event_handler(TrainerEvents.PHASE_STARTED, self._show_phase)
        trainer.add_event_handler(Events.COMPLETED | TrainerEvents.SUSPENDED, self._close)

    def _open(self, trainer: Engine) -> None:
        if self._progress is None:
            state = trainer.state
            total = state.max_iters or (state.max_epochs or 0) * (state.epoch_length or 0) or None
            self._progress = Progress(self._title, total, "step", done=state.iteration - 1)

    def _advance(self, trainer: Engine) -> None:
        state = state_of(trainer)
        skipped = f", {state.skipped_updates} updates skipped" if state.skipped_updates else ""
        if math.isfinite(gain := state.output.get("gain", math.nan)):
            self._gains.append(gain)
        shown = (
            f"gain {fmean(self._gains):+.2f} dB" if self._gains else f"loss {state.output.get('loss', math.nan):.4g}"
        )
        if self._progress is not None:
            self._progress.advance(note=shown + skipped)

    def _show_scores(self, trainer: Engine) -> None:
        shown = {name: value for name, value in state_of(trainer).validation.items() if not name.startswith(self._hide)}
        scores = ", ".join(f"{name} {value:.5g}" for name, value in shown.items())
        say(f"step {trainer.state.iteration}: validation {scores}")

    def _show_phase(self, trainer: Engine) -> None:
        say(f"step {trainer.state.iteration}: phase {state_of(trainer).phase}")

    def _close(self) -> None:
        if self._progress is not None:
            self._progress.close()
            self._progress = None
