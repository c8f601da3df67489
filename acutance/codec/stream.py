"""Frames to units and back, one at a time, keeping only what the next frame is predicted from."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from acutance.codec.container import AcvFile
from acutance.codec.entropy.range_coding import Undecodable
from acutance.codec.network import Codec
from acutance.codec.units import Unit
from acutance.engine.hardware import device_of
from acutance.errors import DamagedFile, UserError
from acutance.media.cuts import CutDetector
from acutance.media.pixels import Pixels, to_pixels, to_tensor

_REPEATABLE_FP32 = (
    (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    (torch.backends.cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.mkldnn.matmul, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.mkldnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.cudnn, "benchmark", False),
    (torch.backends.cudnn, "deterministic", True),
)


@dataclass(frozen=True)
class Encoded:
    unit: Unit
    image: Pixels
    """What a decoder will show."""
    estimated_bits: float
    """The model's own estimate of the payload."""


class Positions:
    """An intra frame comes `intra_period` frames after the last one, or sooner at a scene cut."""

    def __init__(self, intra_period: int, scene_cuts: bool) -> None:
        self._intra_period, self._cuts, self._next = intra_period, CutDetector() if scene_cuts else None, 0

    def skip(self, frames: Iterable[Pixels]) -> None:
        """To go on at an intra frame, give it the two frames before, by which it finds the same cuts."""
        if self._cuts is not None:
            for frame in frames:
                self._cuts.begins_scene(frame)

    def of_next(self, frame: Pixels) -> int:
        """Its distance from its intra frame."""
        position = 0 if self._cuts is not None and self._cuts.begins_scene(frame) else self._next
        self._next = (position + 1) % self._intra_period
        return position


class Encoder:
    """Codes one video. Its `quality` may be changed between frames."""

    def __init__(self, codec: Codec, quality: int, intra_period: int = 32, scene_cuts: bool = True) -> None:
        self._codec, self.quality, self.positions = codec, quality, Positions(intra_period, scene_cuts)
        self._reference: Any = None
        self._frames = 0

    def encode(self, frame: Pixels) -> Encoded:
        """The next frame: (height, width, 3) bytes."""
        return self.encode_at(frame, self.positions.of_next(frame))

    def encode_at(self, frame: Pixels, position: int) -> Encoded:
        """The same, for a caller who knows its position."""
        self._require_one_size(frame)
        reference = self._reference if position else None
        quality = self.quality + self._codec.quality_offset(position)
        with _coding(self._codec):
            try:
                coded, unit = self._codec.compress(to_tensor(np.ascontiguousarray(frame))[None], reference, quality)
            except FloatingPointError:
                raise UserError(
                    f"The model gives values that are not finite at frame {self._frames + 1}: its weights are "
                    "damaged, or its training diverged. Use another checkpoint."
                ) from None
            estimate = sum(float(part.bits()) for part in coded.parts)
        self._reference, self._frames = coded.reference, self._frames + 1
        return Encoded(unit, _shown(coded.image, *self._size), estimate)

    def _require_one_size(self, frame: Pixels) -> None:
        height, width = frame.shape[:2]
        if not self._frames:
            self._size = height, width
        elif (height, width) != self._size:
            raise UserError(
                f"Frame {self._frames + 1} is {width}x{height}, and those before it are "
                f"{self._size[1]}x{self._size[0]}. Give all frames one size."
            )


def decode(codec: Codec, file: AcvFile, start: int = 0) -> Iterator[Pixels]:
    """From frame `start` on. The wrong model is refused at once, before a frame is asked for."""
    require_model(codec, file)
    first = max(index for index, unit in enumerate(islice(file.units(), start + 1)) if unit.intra)
    return islice(_images(codec, file, first), start - first, None)


def require_model(codec: Codec, file: AcvFile) -> None:
    if (given := codec.fingerprint()) != file.header.fingerprint:
        writer = file.header.bundled_codec or "the model that compressed it"
        raise UserError(
            f"This is the wrong model for {file.path}: the file was written by the model with the fingerprint "
            f"{file.header.fingerprint.hex()}, and this one's is {given.hex()}. Name {writer}."
        )


def _images(codec: Codec, file: AcvFile, first: int) -> Iterator[Pixels]:
    size = file.header.height, file.header.width
    reference: Any = None
    for number, unit in islice(enumerate(file.units(), 1), first, None):
        try:
            with _coding(codec):
                coded = codec.decompress(unit, None if unit.intra else reference, size)
        except Undecodable:
            raise DamagedFile(
                f"{file.path} is damaged: the symbols of frame {number} of {file.frames} fail their checksum. "
                "Compress the video again.",
                file.path,
            ) from None
        reference, image = coded.reference, _shown(coded.image, *size)
        # Else this frame's full-size planes would stay in memory beside the next one's.
        del coded
        yield image


def _shown(image: Tensor, height: int, width: int) -> Pixels:
    return to_pixels(image[0, :, :height, :width])


@contextmanager
def _coding(codec: Codec) -> Iterator[None]:
    """Plain fp32 inference, whatever the caller has set. Its settings come back afterwards."""
    with ExitStack() as undo, torch.no_grad():
        for kind in {device_of(codec).type, "cpu"}:
            undo.enter_context(torch.autocast(kind, enabled=False))
        modes = [(module, "training", False) for module in codec.modules() if module.training]
        for owner, name, value in (*_REPEATABLE_FP32, *modes):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
