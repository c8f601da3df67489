"""The events that a trainer fires beside Ignite's own."""

from ignite.engine import CallableEventWithFilter, EventEnum, Events


class TrainerEvents(EventEnum):
    GRADIENTS_READY = "gradients_ready"
    """`state.update` holds gradients, averaged over processes and unscaled. Handlers may change them or skip it."""
    UPDATE_COMPLETED = "update_completed"
    """The optimisers have stepped. Not fired for a skipped update."""
    VALIDATION_COMPLETED = "validation_completed"
    """`state.validation` holds new scores."""
    PHASE_STARTED = "phase_started"
    """`state.phase` names the phase whose batch is about to be loaded: its first, or the first after a resume."""
    BETWEEN_STEPS = "between_steps"
    """Before each batch is loaded, when every handler of the step and the epoch before has run."""
    SUSPENDED = "suspended"
    """The run stops unfinished, to be resumed. Fired in place of `COMPLETED` after `terminate(skip_completed=True)`."""


def every(steps: int) -> CallableEventWithFilter:
    """The event after each `steps` steps. With 0, as a recipe turns things off, it never comes."""
    return Events.ITERATION_COMPLETED(event_filter=lambda engine, step: steps > 0 and step % steps == 0)
