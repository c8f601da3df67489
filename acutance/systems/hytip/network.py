"""The paper's codec: one frame in or out, given what the decoder has kept of the frames before."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.codec.entropy.range_coding import Undecodable
from acutance.codec.network import FRAME_TYPES, QUALITIES, Codec, LossInputs
from acutance.codec.operations import warp_frame
from acutance.codec.sizes import Sizes
from acutance.codec.units import Unit
from acutance.engine.hardware import device_of
from acutance.models.devices import average_pool
from acutance.models.network import built_in_networks, channels_last
from acutance.systems.hytip.autoencoder import Autoencoder, Coded, Signal
from acutance.systems.hytip.block_transform import BLOCK
from acutance.systems.hytip.context import CONTEXT_STRIDES, Context
from acutance.systems.hytip.flow import FlowEstimator
from acutance.systems.hytip.layers import bend, conv
from acutance.systems.hytip.mask import Mask
from acutance.systems.hytip.scales import HYPER_STRIDE, Known, Symbols
from acutance.systems.hytip.symbols import SymbolCoder, tensors_in
from acutance.systems.hytip.transforms import STRIDES

MULTIPLE = BLOCK * HYPER_STRIDE
_AFTER_INTRA = 3
_MOTION_STRIDE = 4

_IMAGE = Signal(channels=3, unit=1, spread=0.25, pace=0.02)
_RESIDUAL = Signal(channels=3, unit=1, spread=0.04, pace=0.02)
_FLOW = Signal(channels=2, unit=32, spread=0.04, pace=0.004)


def frame_kind(position: int) -> int:
    """Which adaptor a predicted frame has, this far from its intra frame."""
    return _AFTER_INTRA if position == 1 else FRAME_TYPES[position % len(FRAME_TYPES)]


@dataclass(frozen=True)
class Buffer:
    """A hybrid buffer: a decoded image and a few learned channels. The priors also keep the latent."""

    image: Tensor
    features: Tensor | None = None
    latent: Tensor | None = None
    symbols: Tensor | None = None

    @classmethod
    def of(cls, coded: Coded, image: Tensor) -> "Buffer":
        return cls(image, coded.features, coded.latent, coded.symbols.latent)

    def detached(self) -> "Buffer":
        parts = (getattr(self, field.name) for field in fields(self))
        return Buffer(self.image.detach(), *(None if part is None else part.detach() for part in list(parts)[1:]))


@dataclass(frozen=True)
class Reference:
    """What a decoder keeps from one frame to the next."""

    frame: Buffer
    motion: Buffer
    position: int = 1
    """The next frame's distance from its intra frame."""

    @classmethod
    def after_intra(cls, image: Tensor) -> "Reference":
        return cls(Buffer(image), Buffer(torch.zeros_like(image[:, :2])))

    def detached(self) -> "Reference":
        return replace(self, frame=self.frame.detached(), motion=self.motion.detached())


@dataclass(frozen=True)
class CodedFrame:
    image: Tensor
    """As decoded, and not yet clamped to 0..1."""
    parts: tuple[Coded, ...]
    """The image's latent for an intra frame. Else the motion's, then the residual's."""
    reference: Reference
    prediction: Tensor | None = None
    mask: Tensor | None = None


class HyTIP(Codec):
    """A learned low-delay video codec. The keywords are the `network` keys of its recipe, and default to the paper's.

    Frames are (batch, 3, height, width) in 0..1, with sides that are multiples of 64. Where `architecture` names
    another codec, this gives that one, so that one script trains either.
    """

    architecture = "hytip"
    taught_by: ClassVar = {
        "intra_rate": ("intra",),
        "intra_distortion": ("intra",),
        "flow_error": ("flow",),
        "motion_rate": ("flow", "motion"),
        "warp_error": ("flow", "motion"),
        "prediction_error": ("flow", "motion", "context"),
        "residual_rate": ("flow", "motion", "context", "mask", "inter"),
        "distortion": ("flow", "motion", "context", "mask", "inter"),
    }

    def __new__(cls, *args: Any, **sizes: Any) -> Any:
        if cls is HyTIP and (named := Sizes(**sizes).architecture) != cls.architecture:
            return built_in_networks()[named](**sizes)
        return super().__new__(cls, *args, **sizes)

    def __init__(self, **sizes: Any) -> None:
        super().__init__()
        self._sizes = size = Sizes(**sizes)
        depths, everywhere = dict(zip(STRIDES, size.blocks, strict=True)), size.checkerboard and size.checkerboard_all
        self.intra = Autoencoder(
            _IMAGE, size.intra_widths, size.intra_latent, size.intra_hyper, depths, checkerboard=everywhere
        )
        self.flow = FlowEstimator(size.flow_widths, size.flow_kernel, size.flow_levels, size.flow_finest)
        self.motion = _MotionCodec(size, depths, everywhere)
        self.context = Context(size.context_widths, depths, size.frame_features)
        self.mask = Mask(size.mask_widths if size.mask else ())
        self.inter = _InterCodec(size, depths)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def config(self) -> dict[str, Any]:
        return self._sizes.config_of(HyTIP.architecture)

    def padded(self, frames: Tensor) -> Tensor:
        height, width = frames.shape[-2:]
        return channels_last(F.pad(frames, (0, -width % MULTIPLE, 0, -height % MULTIPLE), mode="replicate"))

    def shapeless_size(self) -> int:
        return self._sizes.transformer_heads if self._sizes.transformer else 0

    def forward(self, source: Tensor | Sequence[Symbols], reference: Reference | None, quality: Tensor) -> CodedFrame:
        """Encodes and decodes a frame, or decodes its symbols. With no reference it is an intra frame.

        `quality` is (batch,), from 0 to 63.
        """
        if reference is None:
            coded = self.intra(source - 0.5 if isinstance(source, Tensor) else source[0], Known(quality))
            image = coded.signal + 0.5
            return CodedFrame(image, (coded,), Reference.after_intra(image.clamp(0, 1)))
        flow = self.flow(source, reference.frame.image) if isinstance(source, Tensor) else source[0]
        motion = self.motion.code(flow, reference, quality)
        contexts, prediction = self.compensate(reference, motion.signal)
        mask = self.mask(motion.signal, prediction)
        # Pixels count from mid-grey, so that a mask of 0 leaves what the intra codec would be given.
        trusted = mask * (prediction - 0.5) + 0.5
        residual = self.inter.code(
            source - trusted if isinstance(source, Tensor) else source[1], reference, quality, motion, contexts
        )
        image = residual.signal + trusted
        buffers = Buffer.of(residual, image.clamp(0, 1)), Buffer.of(motion, motion.signal)
        return CodedFrame(image, (motion, residual), Reference(*buffers, reference.position + 1), prediction, mask)

    def compress(self, frame: Tensor, reference: Reference | None, quality: int) -> tuple[CodedFrame, Unit]:
        device = device_of(self)
        coded = self(self.padded(frame.to(device)), reference, torch.tensor([quality], device=device))
        parts = [part.symbols for part in coded.parts]
        if not all(values.isfinite().all() for values in (*tensors_in(parts), coded.image)):
            raise FloatingPointError
        return coded, self._symbol_coder(reference).pack(parts, quality)

    def decompress(self, unit: Unit, reference: Reference | None, size: tuple[int, int]) -> CodedFrame:
        if unit.quality >= QUALITIES:
            raise Undecodable
        device, hyper_size = device_of(self), [math.ceil(side / MULTIPLE) for side in size]
        parts = [
            Symbols(part.hyper.float().to(device), part.latent.float().to(device))
            for part in self._symbol_coder(reference).unpack(unit, hyper_size)
        ]
        return self(parts, reference, torch.tensor([unit.quality], device=device))

    def _symbol_coder(self, reference: Reference | None) -> SymbolCoder:
        if reference is None:
            return SymbolCoder([self.intra.scales])
        previous = reference.motion.symbols, reference.frame.symbols
        return SymbolCoder([self.motion.scales, self.inter.scales], previous, frame_kind(reference.position))

    def loss_inputs(self, frame: Tensor, reference: Any, quality: Tensor, terms: Sequence[str]) -> LossInputs:
        """Until it makes whole frames, each frame is predicted from the true one before it."""
        if reference is None:
            return super().loss_inputs(frame, reference, quality, terms)
        earlier, images, bits, mask = reference.frame.image, {}, {}, None
        following = replace(reference, frame=Buffer(frame), position=reference.position + 1)
        if "flow_error" in terms:
            flow = self.flow(frame, earlier)
            images["flow_error"] = warp_frame(earlier, flow)
        if {"residual_rate", "distortion"}.intersection(terms):
            coded = self(frame, reference, quality)
            (motion, residual), mask, following = coded.parts, coded.mask, coded.reference
            bits, flow = {"motion_rate": motion.bits(), "residual_rate": residual.bits()}, motion.signal
            whole = {"prediction_error": coded.prediction, "distortion": coded.image}
        elif {"motion_rate", "warp_error", "prediction_error"}.intersection(terms):
            motion = self.motion.code(self.flow(frame, earlier), reference, quality)
            bits, flow = {"motion_rate": motion.bits()}, motion.signal
            following = replace(following, motion=Buffer.of(motion, flow))
            whole = {"prediction_error": self.compensate(reference, flow)[1]} if "prediction_error" in terms else {}
        else:
            return LossInputs(bits, images or {"warp_error": earlier}, following, flow if images else None)
        if "warp_error" in terms or not whole:
            images["warp_error"] = warp_frame(earlier, flow)
        return LossInputs(bits, images | whole, following, flow, mask)

    def coding_macs(self) -> dict[str, int]:
        from torch.utils.flop_counter import FlopCounterMode  # slow to import

        frame = next(self.parameters()).new_zeros(1, 3, MULTIPLE, MULTIPLE)
        reference, quality = Reference.after_intra(frame), frame.new_zeros(1)
        source: object = frame
        macs = {}
        for side in ("encode", "decode"):
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                parts = self(source, reference, quality).parts
                for part in parts:
                    part.bits()
            source, macs[side] = [part.symbols for part in parts], counter.get_total_flops() // (2 * MULTIPLE**2)
        return macs

    def compensate(self, reference: Reference, flow: Tensor) -> tuple[list[Tensor], Tensor]:
        """The three contexts, and the predicted frame."""
        return self.context(reference.frame.image, reference.frame.features, flow, frame_kind(reference.position))


class _MotionCodec(Autoencoder):
    def __init__(self, size: Sizes, depths: dict[int, int], checkerboard: bool) -> None:
        width = size.motion_widths[-1]
        super().__init__(
            _FLOW,
            size.motion_widths,
            size.motion_latent,
            size.motion_hyper,
            depths,
            checkerboard=checkerboard,
            conditions=[(_MOTION_STRIDE, width)],
            prior=width,
            buffer=(_MOTION_STRIDE, size.motion_features),
        )
        self._features = size.motion_features
        self.recall = nn.Sequential(conv(2 + size.motion_features, width, 3), bend())
        self.prior = nn.Sequential(conv(5, width, 4, 4), bend(), _quartered(width, width))

    def code(self, source: Tensor | Symbols, reference: Reference, quality: Tensor) -> Coded:
        buffer = reference.motion
        flow = buffer.image.asinh()
        small, features = average_pool(flow, _MOTION_STRIDE), buffer.features
        if features is None:
            features = small.new_zeros(len(small), self._features, *small.shape[2:])
        recalled = self.recall(channels_last(torch.cat([small, features], dim=1)))
        prior = self.prior(channels_last(torch.cat([4 * (reference.frame.image - 0.5), flow], dim=1)))
        known = Known(quality, frame_kind(reference.position), buffer.symbols)
        return self(source, known, [recalled], prior, buffer.latent)


class _InterCodec(Autoencoder):
    def __init__(self, size: Sizes, depths: dict[int, int]) -> None:
        width = size.inter_widths[-1]
        super().__init__(
            _RESIDUAL,
            size.inter_widths,
            size.inter_latent,
            size.inter_hyper,
            depths,
            checkerboard=size.checkerboard,
            conditions=list(zip(CONTEXT_STRIDES, size.context_widths, strict=True)),
            prior=width,
            motion=size.motion_latent,
            attention=(size.transformer_depth * size.transformer, size.transformer_heads),
            buffer=(1, size.frame_features),
        )
        self.prior = _quartered(size.context_widths[-1], width)

    def code(
        self, source: Tensor | Symbols, reference: Reference, quality: Tensor, motion: Coded, contexts: list[Tensor]
    ) -> Coded:
        known = Known(quality, frame_kind(reference.position), reference.frame.symbols, motion.symbols.latent)
        return self(source, known, contexts, self.prior(contexts[-1]), reference.frame.latent)


def _quartered(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, 3, 2), bend(), conv(outputs, outputs, 3, 2))
