from pathlib import Path
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events

from acutance.engine import TrainerEvents
from acutance.errors import UserError
from acutance.handlers.checkpoint import latest_checkpoints, snapshot, write_checkpoint, write_model


class LatestCheckpoint:
    """Writes `latest-<step>.pt` at the start, at `event` and when the run ends, and keeps the newest `keep`.

    An old file goes only once the new one is safely on disk. `keep=None` keeps all. `model_file` also gets the
    network alone. Attach this handler last, so that the checkpoint holds what the others did at that step.

    Example:
        LatestCheckpoint("out/checkpoints").attach(trainer, Events.ITERATION_COMPLETED(every=1000))
        resume(trainer, "out/checkpoints")
    """

    def __init__(self, folder: str | Path, keep: int | None = 2, model_file: str | Path | None = None) -> None:
        if keep is not None and keep < 1:
            raise ValueError("keep must be at least 1, or None for all")
        self._folder, self._keep, self._model_file = Path(folder), keep, model_file

    def attach(self, trainer: Engine, event: Any = Events.EPOCH_COMPLETED) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        for moment in (event, Events.COMPLETED, TrainerEvents.SUSPENDED):
            trainer.add_event_handler(moment, self._save)

    def _start(self, trainer: Engine) -> None:
        newest = max(latest_checkpoints(self._folder), default=-1)
        if newest > trainer.state.iteration:
            raise UserError(
                f"{self._folder} holds a run that reached step {newest}. "
                "Call resume(trainer, folder) to go on with it, or choose another folder."
            )
        if newest < trainer.state.iteration:
            self._save(trainer)

    def _save(self, trainer: Engine) -> None:
        if idist.get_rank() != 0:
            return
        step = trainer.state.iteration
        if self._model_file is not None:
            write_model(trainer, Path(self._model_file))
        write_checkpoint(snapshot(trainer), self._folder / f"latest-{step:07d}.pt")
        if self._keep is not None:
            for path in list(latest_checkpoints(self._folder).values())[: -self._keep]:
                path.unlink()
