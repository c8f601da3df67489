"""The recurrent video deblurrer: a stack of multi-task units that share one motion estimate a frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.errors import UserError
from acutance.models.filters import bounded
from acutance.models.fourier_conv import FourierConv
from acutance.models.fused import convolved, plus_convolved
from acutance.models.lanes import map_jobs
from acutance.models.network import (
    RepeatedBlock,
    RestorationNetwork,
    State,
    camera_shake,
    channels_last,
    padded_to,
)
from acutance.models.published_keys import count_matches, rename
from acutance.models.strips import goes_in_strips, in_strips, narrowed, strips_of
from acutance.systems.vdblr.alignment import Alignment, WindowFlows, at_full_size, frames_of
from acutance.systems.vdblr.blending import BLEND_CHANNELS, CandidateEmbedding, Candidates
from acutance.systems.vdblr.motion import CELL, best_shifts, match_scores, shifts_of, warp

MAX_RADIUS = 32
_THEIR_NAMES = {
    "embed_frame": "base_conv.0",
    "embed_neighbours": "inp_prev_conv.0",
    "units": "HGs",
    "encode_full": "enc1.0",
    "encode_half": "enc2.0",
    "encode_quarter": "enc3.0",
    "blocks": "RBs",
    "first": "0",
    "second": "2",
    "after_blocks": "RB_end.0",
    "decode_half": "dec1.0",
    "decode_full": "dec2.0",
    "encode_motion": "motion_layer.0.0",
    "side_heads": "deblur_layer",
    "head": "out",
}


@dataclass(frozen=True)
class Trace:
    """All that one frame computes. Only `result` is wanted outside training."""

    result: Tensor
    """(batch, 3, height, width), not clamped."""
    side_outputs: list[Tensor]
    scores: Tensor | None
    """(batch, shifts, rows, columns) of cells."""
    shifts: Tensor | None
    """(batch, 2, rows, columns): where each cell was in the previous frame, in cells, x then y. None if not sought."""
    state: State
    """The result, the motion features and the last unit's features, without gradients."""


class MTU(RestorationNetwork):
    """Restores frame t from the blurred frames t-2 .. t+2 and the state left by frame t-1.

    The defaults are the paper's real-time model. `radius` is the largest motion searched for, in cells of 4 pixels.
    It has no weights, so it can be changed on a trained network. `centre_input` is not in the paper: the first layers
    see pixels in -2..2, and a small network then learns sooner.

    Nor is `align`. It warps the window and the state onto the frame by optical flow, and the units then work at half
    size, to predict how the warped frames are blended. A cell is then 8 pixels, and matching only corrects the flow.
    """

    architecture = "mtu"
    published_prefix = "module.Network."
    trained_on = camera_shake(5)
    window = 5
    multiple = CELL

    def __init__(
        self,
        units: int = 2,
        width: int = 26,
        blocks: int = 8,
        radius: int = 10,
        side_outputs: bool = True,
        centre_input: bool = False,
        align: bool = False,
    ) -> None:
        super().__init__()
        if not (1 <= units <= 64 and 1 <= width <= 1024 and 0 <= blocks <= 64 and 0 <= radius <= MAX_RADIUS):
            raise ValueError(f"no MTU has {units} units of width {width} with {blocks} blocks and radius {radius}")
        self.width, self.blocks, self.radius, self.centre_input = width, blocks, radius, centre_input
        self.align, self.multiple, outputs = (True, 2 * CELL, BLEND_CHANNELS) if align else (False, CELL, 3)
        self.needs_motion = self.works_in_strips = align
        if align:
            self.embed_candidates = CandidateEmbedding(2 * width)
        else:
            self.embed_frame = nn.Conv2d(3, width, 3, padding=1)
            self.embed_neighbours = nn.Conv2d(15, width, 3, padding=1)
        self.units = nn.ModuleList(_Unit(width, blocks, 3 if align else 5) for _ in range(units))
        self.encode_motion = nn.Conv2d(width, 2 * width, 5, stride=CELL, padding=1)
        self.match = _Matching()
        self.side_heads: Any = nn.ModuleList(
            nn.Conv2d(2 * width, outputs, 3, padding=1) for _ in range(units - 1) if side_outputs
        )
        self.head = nn.Conv2d(width, outputs, 3, padding=1)
        self.to(memory_format=torch.channels_last)

    @property
    def config(self) -> dict[str, Any]:
        return super().config | {"radius": self.radius, "side_outputs": len(self.side_heads) > 0}

    def forward(self, window: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """The state is that of `Trace`. An aligned network adds the flows that the next window shares."""
        if self.align:
            return self._aligned(frames_of(window), [*(state or ())])
        trace = self.trace(window, state)
        return (result := trace.result.clamp(0, 1)), (result.detach(), *trace.state[1:])

    def restore_frames(
        self, frames: Sequence[Tensor], kept: range, state: State | None, put: Callable[[Tensor], None]
    ) -> State | None:
        """`Alignment` makes floats of one frame at a time. A subclass may expect them all."""
        if not (self.align and type(self) is MTU and goes_in_strips(frames[0])):
            return super().restore_frames(frames, kept, state, put)
        padded, (height, width) = [padded_to(frame, self.multiple) for frame in frames], frames[0].shape[2:]
        for time in kept:
            window = [padded[min(max(at, 0), len(frames) - 1)] for at in range(time - 2, time + 3)]
            held, state = [*(state or ())], None
            result, state = self._aligned(window, held)
            put(result[:, None, :, :height, :width])
        return state

    def _aligned(self, frames: Sequence[Tensor], state: list[Tensor]) -> tuple[Tensor, State]:
        """It empties `state`, so that each part is freed once it is used."""
        flows = WindowFlows(frames, state[3:])
        del state[3:]
        alignment = Alignment.of(frames, (at_full_size(flow, frames[2]) for flow in flows))
        trace = self.trace(None, tuple(state.pop(0) for _ in range(len(state))), alignment=alignment)
        result = in_strips(lambda rows: rows.clamp(0, 1), trace.result, depth=4)
        return result, (result.detach(), trace.state[1], narrowed(trace.state[2]), *flows.shared())

    def trace(
        self,
        window: Any,
        state: State | None,
        *,
        sides: bool = False,
        scores: bool = False,
        alignment: Alignment | None = None,
        units: Sequence[Callable[..., Tensor]] = (),
    ) -> Trace:
        """One frame as training sees it. Side outputs and motion scores are computed only when asked for.

        `alignment` stands in for the one that an aligned network would find in `window`, and `units` for its own.
        """
        units = units or list(self.units)
        previous_result, previous_motion, previous_features = state or (None, None, None)
        del state
        finish: Callable[[Any, Tensor], Tensor]
        if self.align:
            alignment = alignment or Alignment.of(window)
            frame, candidates = alignment.frame, Candidates(alignment, previous_result)
            del previous_result
            embedded, finish = self.embed_candidates(candidates), candidates.blended
            if previous_motion is not None and (scores or self._matches):
                previous_motion = alignment.carried(previous_motion, 3)
        else:
            frame = channels_last(window[:, 2])
            embedded, finish = self._embed(frame, window, previous_result), partial(_corrected, frame)
        base = embedded[:, : self.width] if scores or self._matches else None
        given: Any = [embedded] if goes_in_strips(embedded) else embedded
        del embedded
        features = units[0](given)

        if base is not None:
            motion, volume, shifts = self._match(base + features, previous_motion, scores, frame)
        else:
            motion, volume, shifts = features[:, :1, :1, :1].to(frame.dtype, copy=True), None, None
        del base, given
        if alignment is not None and previous_features is not None and len(self.units) > 1:
            # Bounded, so that no feedback can grow over a video that is longer than any training clip.
            previous_features = alignment.carried(previous_features, 1, lambda maps: channels_last(bounded(maps)))

        def moved(features: Tensor) -> Tensor:
            return features if shifts is None else warp(features, shifts)

        warped = moved(previous_features) if previous_features is not None and len(self.units) > 1 else None
        del previous_features
        side_outputs = []
        for index in range(1, len(self.units)):
            given = [features, moved(features) if warped is None else warped]
            given = given if goes_in_strips(features) and not sides else torch.cat(given, dim=1)
            if sides and self.side_heads:
                side_outputs.append(finish(self.side_heads[index - 1], given))
            del features
            warped = warped if index + 1 < len(self.units) else None
            features = units[index](given)
            del given
        result = finish(self.head, features)
        return Trace(result, side_outputs, volume, shifts, (result.detach(), motion.detach(), features.detach()))

    def outer_layers(self) -> list[nn.Module]:
        """All but the units."""
        embeddings = [self.embed_candidates] if self.align else [self.embed_frame, self.embed_neighbours]
        return [*embeddings, self.encode_motion, self.side_heads, self.head]

    @property
    def _matches(self) -> bool:
        """An aligned network spares itself a search that could change nothing."""
        return not self.align or (self.radius > 0 and len(self.units) > 1)

    def _embed(self, frame: Tensor, window: Tensor, previous_result: Tensor | None) -> Tensor:
        previous = window[:, 1] if previous_result is None else previous_result
        neighbours = torch.cat((window[:, 0], window[:, 1], previous, window[:, 3], window[:, 4]), dim=1)
        base = self.embed_frame(self._centred(frame)).relu_()
        return torch.cat((base, self.embed_neighbours(self._centred(channels_last(neighbours))).relu_()), dim=1)

    def _match(
        self, features: Tensor, previous: Tensor | None, scores: bool, like: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """The motion features, every shift's score if asked for, and the best shifts."""
        with torch.set_grad_enabled(scores and torch.is_grad_enabled()):
            # Neighbouring shifts score within a half-precision rounding of each other, so matching uses fp32.
            motion = self.encode_motion(features).relu_().to(like.dtype)
            with torch.autocast(like.device.type, enabled=False):
                motion = F.normalize(motion, dim=1)
                earlier = motion if previous is None else previous
                volume = match_scores(motion, earlier, self.radius) if scores else None
                shifts = self.match(motion, earlier, self.radius) if volume is None else shifts_of(volume, self.radius)
        return motion, volume, shifts

    def _centred(self, pixels: Tensor) -> Tensor:
        return 4 * pixels - 2 if self.centre_input else pixels

    @torch.no_grad()
    def initialise(self, start: str) -> None:
        """`published` is N(0, 0.03). `identity` starts as "return the input", and learns much sooner from there."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
                layer.bias.zero_()
                if start == "published":
                    layer.weight.normal_(0, 0.03)
                else:
                    # From torch's smaller default, the deep layers' activations are so faint that most channels die.
                    layer.weight.mul_(1.5)
        if start == "identity":
            for embedding in () if self.align else (self.embed_frame, self.embed_neighbours):
                # Filters that ignore brightness see edges from the first step.
                embedding.weight.sub_(embedding.weight.mean((1, 2, 3), keepdim=True)).mul_(1.3)
            for parameter in (*self.head.parameters(), *self.side_heads.parameters()):
                parameter.zero_()

    def adjust(self, setting: str, value: Any) -> None:
        if setting != "radius":
            super().adjust(setting, value)
        if not 0 <= value <= MAX_RADIUS:
            raise UserError(f"--radius is {value}. It takes 0 to {MAX_RADIUS}.")
        if self.align and value and not self.radius:
            raise UserError("--radius is for block matching, and this model was trained with optical flow alone.")
        self.radius = value

    @classmethod
    def published_config(cls, tensors: Mapping[str, Tensor]) -> dict[str, Any] | None:
        """Every size but the search radius, which these files do not store and which was always 10."""
        full_width = (cls.published_key(key) for key in ("embed_frame.bias", "embed_neighbours.bias"))
        width = next((tensors[key].numel() for key in full_width if key in tensors), None)
        if width is None:
            return None
        return {
            "units": count_matches(tensors, r"module\.Network\.HGs\.(\d+)\."),
            "width": width,
            "blocks": count_matches(tensors, r"module\.Network\.HGs\.\d+\.RBs\.(\d+)\."),
            "side_outputs": count_matches(tensors, r"module\.Network\.deblur_layer\.(\d+)\.") > 0,
        }

    @classmethod
    def published_key(cls, key: str) -> str:
        return cls.published_prefix + rename(key, _THEIR_NAMES)


class _Matching(nn.Module):
    """`best_shifts` as a layer, so that a hook can see the shifts or replace them."""

    macs_per_pixel = 0  # The paper counts only convolutions.

    def export_referee(self, file: Path) -> Any:
        from acutance.systems.vdblr.export_ties import Ties  # needs ONNX

        return Ties.of(self, file)

    def forward(self, features: Tensor, previous: Tensor, radius: int) -> Tensor:
        return best_shifts(features, previous, radius)


class _Unit(RepeatedBlock):
    """An hourglass from 2 * width channels to width, with its residual blocks at quarter size."""

    def __init__(self, width: int, blocks: int, kernel: int) -> None:
        super().__init__()
        self.encode_full = FourierConv(2 * width, width, kernel)
        self.encode_half = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.encode_quarter = nn.Conv2d(width, 2 * width, 3, stride=2, padding=1)
        self.blocks = nn.Sequential(*(_Block(2 * width) for _ in range(blocks)))
        self.after_blocks = nn.Conv2d(2 * width, 2 * width, 3, padding=1)
        self.decode_half = nn.ConvTranspose2d(2 * width, width, 4, stride=2, padding=1)
        self.decode_full = nn.ConvTranspose2d(width, width, 4, stride=2, padding=1)

    def forward(self, features: Tensor | list[Tensor]) -> Tensor:
        """The channels of a list are joined. It is then emptied, which frees their memory."""
        parts = features if isinstance(features, list) else [features]
        full = self.encode_full.rectified(*parts)
        parts.clear()
        half = convolved(self.encode_half, full, 0)
        quarter = convolved(self.encode_quarter, half, 0)
        deep = plus_convolved(quarter, self.after_blocks, self.blocks(quarter), 0)
        return _decoded(self.decode_full, _decoded(self.decode_half, deep, half), full)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return plus_convolved(features, self.second, convolved(self.first, features, 0), 0)


def _corrected(frame: Tensor, head: nn.Conv2d, features: Tensor) -> Tensor:
    return frame + convolved(head, features)


def _decoded(layer: nn.Module, coarse: Tensor, skip: Tensor) -> Tensor:
    """`relu(layer(coarse)) + skip`. It may overwrite `skip`."""
    if not goes_in_strips(coarse):
        return layer(coarse).relu_() + skip
    strips = strips_of(coarse.shape, reach=1, depth=2 * skip.shape[1])
    map_jobs(lambda strip: strip.own(skip).add_(strip.kept(layer(strip.seen(coarse))).relu_()), strips)
    return skip
