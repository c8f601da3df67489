"""Casting many weights to half precision at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


@contextmanager
def cast_together(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Under autocast, their convolutions get weights that one operation has cast. The numbers are autocast's own.

    Autocast launches a cast for each weight and for each gradient, which for a small network is a third of all that
    the host asks of a GPU. The convolutions must not run where autocast is off.
    """
    places = [
        (layer._parameters, name, weight)
        for module in modules
        for layer in module.modules()
        if type(layer) in (nn.Conv2d, nn.ConvTranspose2d) or vars(type(layer)).get("trains_as_a_plain_convolution")
        for name, weight in layer._parameters.items()
        # One that does not learn would get a gradient all the same.
        if name in ("weight", "bias") and weight is not None and weight.requires_grad and weight.dtype == torch.float32
    ]
    kind = places[0][2].device.type if places else None
    if kind not in ("cpu", "cuda") or not torch.is_autocast_enabled(kind):
        yield
        return
    halves = _Cast.apply(torch.get_autocast_dtype(kind), *(weight for _, _, weight in places))
    try:
        for (parameters, name, _), half in zip(places, halves, strict=True):
            parameters[name] = half
        yield
    finally:
        for parameters, name, weight in places:
            parameters[name] = weight


class _Cast(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dtype: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        context.set_materialize_grads(False)
        return tuple(_copies(weights, dtype))

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        full = iter(_copies([gradient for gradient in gradients if gradient is not None], torch.float32))
        return None, *(None if gradient is None else next(full) for gradient in gradients)


def _copies(tensors: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    copies = [torch.empty_like(tensor, dtype=dtype) for tensor in tensors]
    torch._foreach_copy_(copies, list(tensors))
    return copies
