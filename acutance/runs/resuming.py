"""Whether a recipe may continue a stored run, and with which schedule."""

from typing import Any, TypeVar

from acutance.recipes.base import Recipe

R = TypeVar("R", bound=Recipe)


def continued(asked: R, stored: R) -> R:
    """`asked`, keeping what the stored run has settled: what `auto` chose, and where its positions lie.

    Both are in steps. A longer run has scaled its schedule, which counts as the same one.
    """
    assert asked.steps and stored.steps and asked.schedule.end and stored.schedule.end
    factors = [1.0, stored.steps / asked.steps]
    if asked.schedule.end == asked.steps and (asked.steps != stored.steps or stored.schedule.end < stored.steps):
        factors.append(stored.schedule.end / asked.schedule.end)
    before, readings = stored.flat(), [asked.scaled(factor, digits=0).flat() for factor in factors]
    settled = {key: value for key, value in before.items() if any(reading[key] == value for reading in readings)}
    precision = stored.precision if asked.precision == "auto" else asked.precision
    return asked.from_flat(readings[0] | settled | {"precision": precision})


def differences(asked: Recipe, stored: Recipe) -> dict[str, str]:
    """The keys that change what is learned or how it is scored, each with a line for the user."""
    now, before = asked.flat(), stored.flat()
    changed = [key for key in now if now[key] != before[key] and key not in asked.FREE_ON_RESUME]
    if now["steps"] > before["steps"]:
        changed.remove("steps")
    # Validating at all decides whether data is held out, and how often decides when a plateau is seen.
    if bool(asked.validate_every) != bool(stored.validate_every) or (
        stored.schedule.kind == "plateau" and asked.validate_every != stored.validate_every
    ):
        changed.append("validate_every")
    return {key: f"{key}: was {_brief(before[key])}, now {_brief(now[key])}" for key in changed}


def _brief(value: Any) -> Any:
    """Phases without the keys that they leave out."""
    if isinstance(value, tuple) and value and isinstance(value[0], dict):
        return [{key: item for key, item in row.items() if item is not None} for row in value]
    return value
