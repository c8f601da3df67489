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
    return lambda step: final + (1 - final) * (1 + math.cos(math.pi * _progress(step, start, end))) / 2


def warm_up(steps: float, then: Schedule = lambda step: 1.0) -> Schedule:
    """`then`, scaled by a ramp that reaches 1 at the last of the first `steps` batches."""
    return lambda step: then(step) * ((step + 1) / steps if step + 1 < steps else 1.0)


def polynomial(end: float, power: float, final: float = 0.0, start: float = 0) -> Schedule:
    """1 until `start`, then `(1 - progress) ** power` of the way from `final`, which holds from `end` on."""
    return lambda step: final + (1 - final) * (1 - _progress(step, start, end)) ** power


def pulses(start: float, period: float, width: float) -> Schedule:
    """0 until `start`. After that 1 for the first `width` of each `period`, counted from step 0, and 0 otherwise."""
    return lambda step: float(step >= start and step % period < width)


def _progress(step: int, start: float, end: float) -> float:
    return 1.0 if step >= end else 0.0 if step <= start else (step - start) / (end - start)
