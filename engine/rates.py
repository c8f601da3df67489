"""Learning rates that several handlers steer at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from torch.optim import Optimizer


class Rates:
    """Each rate is its first value times one factor for each source: a schedule, a phase, a plateau."""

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
                # `initial_lr` reaches checkpoints, for a handler that is attached after resuming.
                group.update(lr=float(rate * product), initial_lr=rate)
