"""Learning rates that several handlers steer at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from torch.optim import Optimizer


class LearningRates:
    """Each rate is its first value times one factor for each source: a schedule, a phase, a plateau.

    A rate that something else has set, such as Ignite's finder, holds for the next step. Set before the first step,
    it becomes the first value. `last_lr` in each group is how that is noticed.
    """

    def __init__(self, optimizers: Mapping[str, Optimizer]) -> None:
        self._optimizers = optimizers
        self._first: dict[Optimizer, list[float]] = {}
        self._factors: dict[str, dict[str, float]] = defaultdict(dict)

    def first(self, name: str) -> list[float]:
        """An optimiser's rates by group, as they were when first asked for."""
        optimizer = self._optimizers[name]
        if optimizer not in self._first:
            # A replaced optimiser is forgotten, or its state would stay in memory.
            self._first = {kept: rates for kept, rates in self._first.items() if kept in self._optimizers.values()}
            self._first[optimizer] = [group.get("initial_lr", group["lr"]) for group in optimizer.param_groups]
            self._settle(optimizer)
        return self._first[optimizer]

    def note(self, names: Iterable[str] | None = None) -> None:
        """Take note of the first rates now, before a checkpoint can replace them."""
        for name in names or self._optimizers:
            self.first(name)

    def scale(self, source: str, factor: float, names: Iterable[str] | None = None) -> None:
        for name in names or self._optimizers:
            self._factors[name][source] = factor
            # Sorted, so that rounding does not depend on which handler spoke first.
            product = math.prod(sorted(self._factors[name].values()))
            for group, rate in zip(self._optimizers[name].param_groups, self.first(name), strict=True):
                if _is_set_by_others(group):
                    continue
                # `initial_lr` reaches checkpoints, for a handler that is attached after resuming.
                group.update(lr=float(rate * product), initial_lr=rate, last_lr=float(rate * product))

    def adopt(self) -> None:
        """At the start of a run."""
        for optimizer, rates in self._first.items():
            groups = zip(optimizer.param_groups, rates, strict=True)
            rates[:] = [group["lr"] if _is_set_by_others(group) else rate for group, rate in groups]
        self.settle()

    def settle(self) -> None:
        """After each step."""
        for optimizer in self._first:
            self._settle(optimizer)

    @staticmethod
    def _settle(optimizer: Optimizer) -> None:
        for group in optimizer.param_groups:
            group["last_lr"] = group["lr"]


def _is_set_by_others(group: Mapping[str, Any]) -> bool:
    return bool(group["lr"] != group.get("last_lr", group["lr"]))
