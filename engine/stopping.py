"""Stopping between two steps, on all processes at once, when one of them asks to."""

from ignite.engine import Engine, Events

from acutance.engine.damaged_files import DamagedFiles
from acutance.engine.distributed.collectives import all_reduce_max, gather
from acutance.engine.events import TrainerEvents
from acutance.engine.loaders import TrainingLoader
from acutance.engine.state import state_of
from acutance.errors import Stopped


class Stopping:
    """Every trainer has one. It costs a step one small reduction, in which processes also wait for each other."""

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.GET_BATCH_STARTED, self._between_steps)
        trainer.add_event_handler(Events.TERMINATE, self._announce_suspension)

    def _start(self, trainer: Engine) -> None:
        state = state_of(trainer)
        state.stop_request = state.stopped_by = None
        self._damage = DamagedFiles()
        # Added only now, so that they run after the handlers that validate and write checkpoints.
        for event, handler in (
            (Events.EPOCH_COMPLETED, self._suspend_if_agreed),
            (Events.COMPLETED, self._close),
            (TrainerEvents.SUSPENDED, self._close),
        ):
            if trainer.has_event_handler(handler, event):
                trainer.remove_event_handler(handler, event)
            trainer.add_event_handler(event, handler)

    def _between_steps(self, trainer: Engine) -> None:
        trainer.fire_event(TrainerEvents.BETWEEN_STEPS)
        self._agree(trainer)
        self._suspend_if_agreed(trainer)

    def _suspend_if_agreed(self, trainer: Engine) -> None:
        if state_of(trainer).stopped_by is not None:
            trainer.terminate(skip_completed=True)

    def _announce_suspension(self, trainer: Engine) -> None:
        self._suspend_if_agreed(trainer)
        if trainer.should_terminate == "skip_completed":
            trainer.fire_event(TrainerEvents.SUSPENDED)

    def _close(self, trainer: Engine) -> None:
        self._agree(trainer)
        if isinstance(trainer.state.dataloader, TrainingLoader):
            trainer.state.dataloader.close()
        reason = state_of(trainer).stopped_by
        if reason is not None and not (isinstance(reason, Stopped) and reason.code == 0):
            raise reason

    def _agree(self, trainer: Engine) -> None:
        state = state_of(trainer)
        loader = state.dataloader if isinstance(state.dataloader, TrainingLoader) else None
        damaged = self._damage.news(loader)
        if not any(all_reduce_max([state.stop_request is not None, bool(damaged)])):
            return
        reasons = [state.stopped_by, *gather([state.stop_request]), self._damage.add(gather(damaged), loader)]
        state.stopped_by = next((reason for reason in reasons if reason is not None), None)
