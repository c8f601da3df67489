"""Taking several optimisers' gradients at the same weights, and averaging them over processes in one call."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import ignite.distributed as idist
import torch
from torch import Tensor


class GradientBuffer:
    """One flat tensor for an update: each optimiser's own gradients, then which exist, then the values to log.

    `DistributedDataParallel` cannot do this job. It reduces `.grad`, which holds one gradient a weight, and with two
    losses on shared weights its replicas drift apart without an error.
    """

    def __init__(self, parameters: Mapping[str, Sequence[Tensor]], values: int, like: Tensor) -> None:
        self._parameters = parameters
        every = [parameter for group in parameters.values() for parameter in group]
        dtype = reduce(torch.promote_types, (parameter.dtype for parameter in every), torch.float32)
        sizes = [parameter.numel() for parameter in every]
        self._flat = torch.zeros(sum(sizes) + len(every) + values + 1, dtype=dtype, device=like.device)
        self._gradients, self._exists, self._values, self._samples = self._flat.split(
            [sum(sizes), len(every), values, 1]
        )
        # Fused optimisers need a gradient laid out in memory as its weight is, channels-last included.
        views = (
            run.as_strided(parameter.shape, torch.empty_like(parameter, device="meta").stride())
            for run, parameter in zip(self._gradients.split(sizes), every, strict=True)
        )
        self._views = {name: [next(views) for _ in group] for name, group in parameters.items()}
        self._used = [False] * len(every)
        self._is_empty = True
        self._existed: list[bool] | None = None

    def clear(self) -> None:
        """The next `add` overwrites all, which spares a pass over it."""
        self._used, self._is_empty = [False] * len(self._used), True

    def add(self, losses: Mapping[str, Tensor], values: Tensor, share: float, scale: float) -> None:
        """Take the gradients of a part that holds `share` of this process's samples."""
        used = []
        for index, (name, loss) in enumerate(losses.items(), start=1):
            scaled = loss if scale == 1 else loss * scale
            taken = torch.autograd.grad(
                scaled, self._parameters[name], retain_graph=index < len(losses), allow_unused=True
            )
            used += [gradient is not None for gradient in taken]
            self._put(self._views[name], taken, share)
        if self._is_empty:
            torch.mul(values.to(self._values.dtype), share, out=self._values)
        else:
            self._values.add_(values, alpha=share)
        self._is_empty = False
        self._used = [before or now for before, now in zip(self._used, used, strict=True)]

    def local_values(self) -> Tensor:
        """Valid until `average`."""
        return self._values

    def average(self, samples: int, scale: float) -> tuple[dict[str, dict[Tensor, Tensor]], Tensor]:
        """Each optimiser's gradient by weight, and the values, both as means over all processes' `samples`.

        A weight that no process used has no gradient, so that its optimiser leaves it alone.
        """
        exists = self._used
        if idist.get_world_size() > 1:
            exists = self._reduce(exists, samples)
        if scale != 1:
            self._gradients.div_(scale)
        if exists != self._existed:
            found, self._existed = iter(exists), exists
            self._by_weight = {
                name: {weight: view for weight, view in zip(self._parameters[name], views, strict=True) if next(found)}
                for name, views in self._views.items()
            }
        return self._by_weight, self._values.clone()

    def finite(self) -> Tensor:
        # Any NaN or infinity survives a sum, and summing is far quicker than testing each element.
        return self._gradients.sum().abs() < math.inf

    def _put(self, views: list[Tensor], gradients: Sequence[Tensor | None], share: float) -> None:
        found = [
            gradient.to_dense() if gradient.is_sparse else gradient for gradient in gradients if gradient is not None
        ]
        if self._is_empty and share == 1 and len(found) == len(views):
            torch._foreach_copy_(views, found)
            return
        if self._is_empty:
            torch._foreach_zero_(views)
        if found:
            wanted = [view for view, gradient in zip(views, gradients, strict=True) if gradient is not None]
            torch._foreach_add_(wanted, found, alpha=share)

    def _reduce(self, exists: list[bool], samples: int) -> list[bool]:
        self._exists.copy_(torch.tensor(exists), non_blocking=True)
        self._samples.fill_(1)
        if samples:
            self._flat.mul_(samples)
        else:
            self._flat.zero_()
        self._flat.copy_(torch.as_tensor(idist.all_reduce(self._flat)))
        self._flat.div_(self._samples.clone())
        return exists if samples and all(exists) else (self._exists > 0).tolist()
