"""Schedules: pure functions from the number of finished batches to a factor, so resuming needs no state."""

import math
from collections.abc import Callable, Iterable

Schedule = Callable[[int], float]


def milestones(steps: Iterable[float], factor: float) -> Schedule:
    """1, multiplied by `factor` once each of `steps` batches are done."""
    marks = tuple(steps)
    return lambda step: factor ** sum(step >= mark for mark in marks)


def cosine(end: float, final: float = 0.0, start: float = 0) -> Schedule:
    """1 until `start`, then half a cosine down to `final` at `end`, where it stays."""

    def factor(step: int) -> float:
        progress = 1.0 if step >= end else 0.0 if step <= start else (step - start) / (end - start)
        return final + (1 - final) * (1 + math.cos(math.pi * progress)) / 2

    return factor


def warm_up(steps: float, then: Schedule = lambda step: 1.0) -> Schedule:
    """`then`, scaled by a ramp that reaches 1 at the last of the first `steps` batches."""
    return lambda step: then(step) * ((step + 1) / steps if step + 1 < steps else 1.0)
