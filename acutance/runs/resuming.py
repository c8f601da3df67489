"""Whether a recipe may continue a stored run, and with which schedule."""

from typing import TypeVar

from acutance.recipes.base import Recipe, Schedule

R = TypeVar("R", bound=Recipe)


def continued(asked: R, stored: R) -> R:
    """`asked`, keeping what the stored run has settled: what `auto` chose, and where its schedule lies.

    Both are in steps. A longer run has scaled its schedule, which counts as the same one.
    """
    assert asked.steps and stored.steps and asked.schedule.end and stored.schedule.end
    factors = [1.0, stored.steps / asked.steps]
    if asked.schedule.end == asked.steps and (asked.steps != stored.steps or stored.schedule.end < stored.steps):
        factors.append(stored.schedule.end / asked.schedule.end)
    readings = [asked.schedule.scaled(factor, digits=0) for factor in factors]
    settled = {
        key: getattr(stored.schedule, key)
        for key in Schedule.POSITIONS
        if any(getattr(reading, key) == getattr(stored.schedule, key) for reading in readings)
    }
    precision = stored.precision if asked.precision == "auto" else asked.precision
    return asked.model_copy(update={"schedule": readings[0].model_copy(update=settled), "precision": precision})


def differences(asked: Recipe, stored: Recipe) -> dict[str, str]:
    """The keys that change what is learned or how it is scored, each with a line for the user."""
    now, before = asked.flat(), stored.flat()
    changed = [key for key in now if now[key] != before[key] and key not in asked.FREE_ON_RESUME]
    if now["steps"] > before["steps"]:
        changed.remove("steps")
    if bool(asked.validate_every) != bool(stored.validate_every):
        # It decides whether data is held out.
        changed.append("validate_every")
    return {key: f"{key}: was {before[key]}, now {now[key]}" for key in changed}
