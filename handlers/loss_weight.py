from ignite.engine import Engine, Events

from acutance.engine import TrainerState, state_of
from acutance.errors import UserError
from acutance.handlers.schedules import Schedule


class LossWeightSchedule:
    """Before each batch, sets the weight of one loss term to `schedule(batches done so far)`.

    Example:
        LossWeightSchedule("edges", lambda step: 0.1 if step >= 500 else 0.0).attach(trainer)
    """

    def __init__(self, term: str, schedule: Schedule) -> None:
        self._term, self._schedule = term, schedule
        self._seen = False

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_STARTED, self._set_weight)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._check_name)

    def _set_weight(self, trainer: Engine) -> None:
        state_of(trainer).loss_weights[self._term] = float(self._schedule(trainer.state.iteration - 1))

    def _check_name(self, trainer: Engine) -> None:
        """A misspelt name would leave the real term at weight 1 for the whole run."""
        state = state_of(trainer)
        self._seen = self._seen or f"loss/{self._term}" in state.output
        if not self._seen:
            require_term(state, self._term, "LossWeightSchedule")


def require_term(state: TrainerState, term: str, asker: str) -> None:
    """Raise unless the last step had the term, or its weight is 0, at which a task may leave it out."""
    if state.loss_weights[term] != 0 and f"loss/{term}" not in state.output:
        terms = ", ".join(key.removeprefix("loss/") for key in state.output if key.startswith("loss/"))
        raise UserError(f"{asker}: the task has no loss term {term!r}. Its terms are {terms}.")
