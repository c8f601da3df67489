import math
import time
from pathlib import Path
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events

from acutance.engine import TrainerEvents, state_of
from acutance.errors import UserError
from acutance.files import remove_partial_files
from acutance.handlers.checkpoint import snapshot, write_checkpoint, write_model
from acutance.models.checkpoint_folder import latest_checkpoints


class LatestCheckpoint:
    """Writes `latest-<step>.pt` at the start, at `event` and when the run ends, and keeps the newest `keep`.

    With `minutes`, it also writes one when that long has passed without. An old file goes only once the new one is
    safely on disk, and never while the run is diverging. `keep=None` keeps all but those written by the clock.
    `model_file` also gets the network alone. Attach this handler last, so that the checkpoint holds what the others
    did at that step.

    Example:
        LatestCheckpoint("out/checkpoints", minutes=15).attach(trainer, Events.ITERATION_COMPLETED(every=1000))
        resume(trainer, "out/checkpoints")
    """

    def __init__(
        self,
        folder: str | Path,
        keep: int | None = 2,
        model_file: str | Path | None = None,
        *,
        minutes: float | None = None,
    ) -> None:
        if keep is not None and keep < 1:
            raise ValueError("keep must be at least 1, or None for all")
        self._folder, self._keep, self._model_file = Path(folder), keep, model_file
        self._seconds = 60 * minutes if minutes else math.inf
        self._written_at, self._postponed = time.monotonic(), False
        self.step = 0
        """Of the newest checkpoint."""
        self._by_the_clock: Path | None = None

    def attach(self, trainer: Engine, event: Any = Events.EPOCH_COMPLETED) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        if idist.get_rank() == 0:
            trainer.add_event_handler(event, self._save_unless_diverging)
            trainer.add_event_handler(TrainerEvents.BETWEEN_STEPS, self._save_if_due)
            trainer.add_event_handler(Events.COMPLETED | TrainerEvents.SUSPENDED, self._save)

    def _start(self, trainer: Engine) -> None:
        newest = max(latest_checkpoints(self._folder), default=-1)
        if newest > trainer.state.iteration:
            raise UserError(
                f"{self._folder} holds a run that reached step {newest}. "
                "Call resume(trainer, folder) to go on with it, or choose another folder."
            )
        self._written_at, self.step = time.monotonic(), trainer.state.iteration
        if idist.get_rank() == 0:
            remove_partial_files(self._folder, "latest-*.pt", "best-*.pt")
            if newest < trainer.state.iteration:
                self._save(trainer)

    def _save_unless_diverging(self, trainer: Engine) -> None:
        self._postponed = state_of(trainer).diverging
        if not self._postponed:
            self._save(trainer)

    def _save_if_due(self, trainer: Engine) -> None:
        state = state_of(trainer)
        if state.diverging or state.iteration == self.step:
            return
        if self._postponed:
            self._save(trainer)
        elif time.monotonic() - self._written_at >= self._seconds:
            self._by_the_clock = self._save(trainer)

    def _save(self, trainer: Engine) -> Path:
        state = state_of(trainer)
        path = self._folder / f"latest-{state.iteration:07d}.pt"
        write_checkpoint(snapshot(trainer), path)
        self._written_at, self.step, self._postponed = time.monotonic(), state.iteration, False
        if self._model_file is not None:
            write_model(trainer, Path(self._model_file))
        if not state.diverging:
            self._prune(path)
        return path

    def _prune(self, newest: Path) -> None:
        if self._keep is not None:
            for path in list(latest_checkpoints(self._folder).values())[: -self._keep]:
                path.unlink()
        elif self._by_the_clock is not None and self._by_the_clock != newest:
            self._by_the_clock.unlink(missing_ok=True)
        self._by_the_clock = None
