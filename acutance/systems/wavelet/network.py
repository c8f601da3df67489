"""The wavelet codec: one frame in or out, given what the decoder has kept of the frames before."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.codec.entropy.range_coding import SymbolReader, checksum_of, require_checksum
from acutance.codec.entropy.sparse import Run, bits_of
from acutance.codec.network import Codec
from acutance.codec.sizes import WAVELET, Sizes
from acutance.codec.units import Unit
from acutance.systems.wavelet.arithmetic import halved, octaves, padded_to, planes, settled, slopes
from acutance.systems.wavelet.choices import ENCODING, TRAINING, Choices
from acutance.systems.wavelet.guides import Guides, guides_of
from acutance.systems.wavelet.layers import Conv, require_exact_sums
from acutance.systems.wavelet.level import KINDS, Given, Level
from acutance.systems.wavelet.loop_filter import LoopFilter
from acutance.systems.wavelet.motion import CELL, Motion, MotionCodec
from acutance.systems.wavelet.search import search
from acutance.systems.wavelet.setting import OCTAVE, Exchange, Reader, Setting
from acutance.systems.wavelet.symbols import read_run, write_runs
from acutance.systems.wavelet.transform import merge, pyramid, to_luma, to_opponent, to_rgb
from acutance.systems.wavelet.warp import warp

_OFFSET_SPREAD, _GREY_CLIPS = 6, 0.08
_LEVELS = ("lowest", "coarse", "fine")
_MOTION_SIGNALS = 5
_COUNTED_SIDE = 256
_ROUNDS, _ROUNDS_IN_TRAINING = 5, 2


@dataclass(frozen=True)
class Reference:
    """What a decoder keeps from one frame to the next. The image and its learned channels are a hybrid buffer."""

    image: Tensor
    features: Tensor
    residuals: Tensor
    """The luma of those so far, each halved with every frame since."""
    flow: Tensor
    motion: Motion | None
    quality: Tensor
    position: int
    """The next frame's distance from its intra frame."""

    def detached(self) -> "Reference":
        return replace(self, image=self.image.detach(), features=self.features.detach())


@dataclass(frozen=True)
class Part:
    runs: list[Run]

    def bits(self) -> Tensor:
        return bits_of(self.runs)


@dataclass(frozen=True)
class CodedFrame:
    image: Tensor
    parts: tuple[Part, ...]
    reference: Reference
    prediction: Tensor
    flow: Tensor

    @property
    def runs(self) -> list[Run]:
        return [run for part in self.parts for run in part.runs]


class WaveletHyTIP(Codec):
    """A small low-delay video codec. The keywords are the `network` keys of its recipe.

    Frames are (batch, 3, height, width) in 0..1, with sides that are multiples of 4.
    """

    architecture = WAVELET
    taught_by: ClassVar = {
        "intra_rate": _LEVELS,
        "intra_distortion": (*_LEVELS, "filter"),
        "motion_rate": ("motion",),
        "residual_rate": (*_LEVELS, "keep"),
        "distortion": (*_LEVELS, "filter", "keep"),
    }
    lambdas = (55.0, 13_000.0)
    """What its step sizes come to, where a bit is worth a tenth of a squared step."""
    frames_an_update = 2

    def __init__(self, **sizes: Any) -> None:
        super().__init__()
        self._sizes = size = Sizes(**sizes)
        (fine, coarse), side = size.level_widths, _MOTION_SIGNALS + size.frame_features
        self.motion = MotionCodec(size.grid_width, size.frame_features)
        self.lowest = Conv(Setting.FACTS + 1, 6, gain=0)
        self.coarse = Level(coarse, size.level_blocks[1], coarse, side, size.mask)
        self.fine = Level(fine, size.level_blocks[0], coarse, side, size.mask)
        self.filter = LoopFilter(size.filter_width, size.filter_blocks, fine)
        self.keep = Conv(fine, size.frame_features, gain=0.5) if size.frame_features else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def config(self) -> dict[str, Any]:
        return self._sizes.config_of(WAVELET)

    @property
    def _choices(self) -> Choices:
        return TRAINING if self.training else ENCODING

    def padded(self, frames: Tensor) -> Tensor:
        return padded_to(frames, CELL).contiguous()

    def shapeless_size(self) -> int:
        return int(self._sizes.mask)

    def quality_offset(self, position: int) -> int:
        return ENCODING.offset(position)

    def training_offsets(self, position: int, samples: int) -> Tensor:
        """Spread out, so that a model suits encoders that choose otherwise."""
        spread = torch.randint(-_OFFSET_SPREAD, _OFFSET_SPREAD + 1, (samples,))
        return (TRAINING.offset(position) + spread).clamp(min=0)

    def augmented(self, clips: Tensor) -> Tensor:
        """Some become greyscale, or a black-and-white film would pay for colours that it never has."""
        chosen = (torch.rand(len(clips), 1, 1, 1, 1) < _GREY_CLIPS).to(clips.device, non_blocking=True)
        return torch.where(chosen, clips[:, :, 1:2], clips)

    def clip_weights(self, intra_bpp: Tensor) -> Tensor:
        """Savings are judged in percent, so a low-bitrate clip's bits count for more."""
        return (intra_bpp.detach() + 0.05) ** -0.75

    def coding_macs(self) -> dict[str, int]:
        """Of the layers alone, which are the same on both sides."""
        from torch.utils.flop_counter import FlopCounterMode  # slow to import

        frame = next(self.parameters()).new_zeros(1, 3, _COUNTED_SIDE, _COUNTED_SIDE)
        with torch.no_grad():
            reference = self(frame, None, frame.new_zeros(1)).reference
            with FlopCounterMode(display=False) as counter:
                self(frame, reference, frame.new_zeros(1))
        flops = counter.get_flop_counts()["Global"][torch.ops.aten.convolution]
        return dict.fromkeys(("encode", "decode"), flops // (2 * _COUNTED_SIDE**2))

    def forward(self, frame: Tensor, reference: Reference | None, quality: Tensor) -> CodedFrame:
        """Encodes and decodes a frame. With no reference it is an intra frame. `quality` is (batch,), and its own."""
        return self._code(frame, None, frame, reference, quality)

    @torch.inference_mode()
    def compress(self, frame: Tensor, reference: Reference | None, quality: int) -> tuple[CodedFrame, Unit]:
        """In float64 on the CPU, like `decompress`, so that all machines get the same bits."""
        require_exact_sums()
        if reference is None and not all(weights.isfinite().all() for weights in self.parameters()):
            raise FloatingPointError
        coded = self(self.padded(frame.double()), reference, torch.tensor([quality]))
        checksum = checksum_of(quality, (run.symbols for run in coded.runs))
        return coded, Unit(reference is None, quality, checksum, write_runs(coded.runs))

    @torch.inference_mode()
    def decompress(self, unit: Unit, reference: Reference | None, size: tuple[int, int]) -> CodedFrame:
        require_exact_sums()
        like = torch.empty((), dtype=torch.float64).expand(1, 3, *(side + -side % CELL for side in size))
        reader = partial(read_run, SymbolReader(unit.payload))
        coded = self._code(None, reader, like, reference, torch.tensor([unit.quality]))
        require_checksum(unit, (run.symbols for run in coded.runs))
        return coded

    def _code(
        self, frame: Tensor | None, reader: Reader | None, like: Tensor, reference: Reference | None, quality: Tensor
    ) -> CodedFrame:
        position = reference.position if reference else 0
        setting = Setting.of(quality.to(like), reference.quality if reference else None, position)
        source = None if frame is None else to_opponent(frame)
        cells = like.new_zeros(len(like), 1, like.shape[2] // CELL, like.shape[3] // CELL)
        price = self._choices.price if reference else self._choices.intra_price
        exchanges = [Exchange(reader, price) for _ in range(1 + (reference is not None))]
        if reference is None:
            flow, motion, prediction = cells.repeat(1, 2, 1, 1), None, like.new_full(like.shape, 0.5)
            dense, unmoved, earlier = flow, to_luma(prediction), torch.zeros_like(prediction[:, :1])
            side = torch.cat(
                [cells + 1, cells.expand(-1, _MOTION_SIGNALS + self._sizes.frame_features - 1, -1, -1)], dim=1
            )
        else:
            unmoved = to_luma(reference.image.detach())
            flow, motion = self._motion(source, unmoved, reference, setting, exchanges[0])
            dense = F.interpolate(flow, scale_factor=CELL, mode="bilinear")
            prediction, earlier = warp(torch.cat([reference.image, reference.residuals], dim=1), dense).split(3, 1)
            kept = warp(reference.features, flow / CELL) if self.keep else reference.features
            side = torch.cat([_motion_signals(flow), kept], dim=1)
        predicted = to_opponent(prediction)
        lumas = predicted[:, :1], unmoved, earlier
        guides = guides_of(*(luma.detach() / setting.step for luma in lumas), mask=self._sizes.mask)
        change, features = self._residual(source, predicted, guides, side, setting, exchanges[-1])
        image = settled((prediction + to_rgb(change)).clamp(0, 1))
        kept = planes(self.keep(features), like) if self.keep else cells[:, :0]
        # Bounded, since these channels feed themselves for far more frames than a training clip has.
        kept = 2 * kept / (1 + kept.abs())
        residuals = earlier if reference is None else (earlier / 2 + change[:, :1]).detach()
        following = Reference(image, kept, residuals, flow, motion, setting.quality, position + 1)
        return CodedFrame(image, tuple(Part(exchange.runs) for exchange in exchanges), following, prediction, dense)

    def _motion(
        self, source: Tensor | None, luma: Tensor, reference: Reference, setting: Setting, exchange: Exchange
    ) -> tuple[Tensor, Motion]:
        """`luma` is the reference's."""
        motion = None
        if source is not None:
            rounds = _ROUNDS_IN_TRAINING if self.training else _ROUNDS
            last_flow = reference.flow if reference.motion else None
            found = search(source[:, :1], luma, last_flow, setting, rounds, self._choices.motion_price)
            motion = Motion(found.carry.to(luma), [nodes.to(luma) for nodes in found.grids])
        texture = octaves(16 * halved(halved(slopes(luma).abs())) / setting.step)
        scene = torch.cat([texture, reference.features], dim=1)
        return self.motion(motion, (reference.flow, reference.motion), scene, setting, exchange)

    def _residual(
        self,
        source: Tensor | None,
        prediction: Tensor,
        guides: list[Guides],
        side: Tensor,
        setting: Setting,
        exchange: Exchange,
    ) -> tuple[Tensor, Tensor]:
        """What to add to the prediction, and the finest level's features."""
        prediction = prediction / setting.step
        predicted, wanted = pyramid(prediction), None if source is None else pyramid(source / setting.step)
        sides = [side]
        for _ in predicted[1:]:
            sides.append(halved(sides[-1]))
        lowest = predicted[-1][0]
        odds, spread = self._lowest(setting, len(predicted)).expand(-1, -1, *lowest.shape[2:]).chunk(2, dim=1)
        change = exchange.rounded(None if wanted is None else wanted[-1][0] - lowest, odds, spread)
        features = None
        for number, (low, details) in reversed(list(enumerate(predicted))):
            change = change[..., : low.shape[2], : low.shape[3]]
            given = Given(
                change, low, details, guides[number], sides[number], setting.at_level(number, KINDS), features
            )
            residual = None if wanted is None else self._choices.for_luma(wanted[number][1] - details)
            decoded, features, active = (self.coarse if number else self.fine)(residual, given, exchange)
            change = merge(change, decoded)
        assert features is not None
        return (change + self.filter(prediction, change, features, active)) * setting.step, features

    def _lowest(self, setting: Setting, levels: int) -> Tensor:
        """The odds and the spread of each colour in the last low band, whose values double with each level."""
        size = setting.quality / OCTAVE + (levels - 5)
        learned = planes(self.lowest(torch.cat([setting.facts, size / 4], dim=1)), size)
        return 4 * learned + (size - 4 + 6 * setting.facts[:, 2:3])


def _motion_signals(flow: Tensor) -> Tensor:
    """Its length, its unevenness, the blur of each direction's interpolation, and whether it points past the frame."""
    rows, columns = (CELL * torch.arange(side, dtype=flow.dtype, device=flow.device) for side in flow.shape[-2:])
    across, down = flow[:, :1] + columns, flow[:, 1:] + rows[:, None]
    outside = (-across).relu() + (across - columns[-1]).relu() + (-down).relu() + (down - rows[-1]).relu()
    length, uneven = (values.abs().sum(1, keepdim=True) for values in (flow, slopes(flow)))
    fraction = flow - flow.floor()
    signals = [octaves(16 * length) / 4, octaves(8 * uneven), 4 * fraction * (1 - fraction), (outside / 2).clamp(max=2)]
    return torch.cat(signals, dim=1)
