"""Choosing a number format, and the loss scaling that fp16 needs."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from acutance.errors import UserError

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}

# torch 2.9 objects to its older interface, which `without_tf32` must keep in step with the newer.
warnings.filterwarnings("ignore", "Please use the new API settings to control TF32")


def choose_precision(precision: str, device: torch.device) -> str:
    """Turn `auto` into the fastest format that `device` runs well."""
    if precision not in ("auto", "fp32", *_HALVES):
        raise UserError(f"precision is {precision!r}, but must be auto, fp32, bf16 or fp16.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device.index or 0)
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def usable_precision(precision: str, device: torch.device) -> str:
    """`choose_precision`, refusing a format that the hardware could only emulate, many times slower."""
    if precision == "fp16" and device.type == "cpu" and not torch.ops.mkldnn._is_mkldnn_fp16_supported():
        raise UserError("--precision fp16: this CPU has no fp16 arithmetic. Use auto, bf16 or fp32.")
    if precision == "bf16" and device.type == "cuda" and choose_precision("auto", device) != "bf16":
        raise UserError("--precision bf16: this GPU has no bf16 arithmetic. Use auto, fp16 or fp32.")
    return choose_precision(precision, device)


def where_float64_is(values: Tensor) -> Tensor:
    """On the CPU, if they are on an Apple GPU, which has no float64."""
    return values.cpu() if values.is_mps else values


@contextmanager
def autocast(precision: str, device: torch.device) -> Iterator[None]:
    with without_tf32(), torch.autocast(device.type, _HALVES[precision]) if precision in _HALVES else nullcontext():
        yield


@contextmanager
def without_tf32() -> Iterator[None]:
    """It would round the inputs of fp32 convolutions and products to 11 bits. What is fp32 here is so on purpose.

    torch has an older and a newer interface for this, and raises on reading the older where they disagree.
    """
    backends: Any = torch.backends
    newer = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]
    before = [one.fp32_precision for one in newer]
    try:
        older = backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()
    except RuntimeError:
        older = True, "highest"  # The user has taken the newer one, and left these at their defaults.

    def choose(cudnn: bool, products: str, each: list[str]) -> None:
        backends.cudnn.allow_tf32 = cudnn
        torch.set_float32_matmul_precision(products)
        for one, precision in zip(newer, each, strict=True):
            one.fp32_precision = precision

    choose(False, "highest", ["ieee"] * len(newer))
    try:
        yield
    finally:
        choose(*older, before)


class LossScale:
    """Multiplies the loss so that small fp16 gradients survive: halved on overflow, doubled after a calm stretch.

    torch's `GradScaler` works on `.grad`, which cannot hold two optimisers' gradients of one weight.
    """

    def __init__(self, scale: float = 1024.0, calm_updates: int = 2000) -> None:
        self.scale = scale
        self._calm_updates = calm_updates
        self._calm = 0

    def observe(self, overflowed: bool) -> None:
        self._calm = 0 if overflowed else self._calm + 1
        if overflowed:
            self.scale /= 2
        elif self._calm == self._calm_updates:
            self.scale, self._calm = self.scale * 2, 0

    def state_dict(self) -> dict[str, Any]:
        return {"scale": self.scale, "calm": self._calm}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.scale, self._calm = state["scale"], state["calm"]
