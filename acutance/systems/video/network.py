"""Our own small network for video denoising and super-resolution: restore each frame, then fuse its neighbours.

It carries its last result along the optical flow, as FRVSR does (Sajjadi et al., CVPR 2018), and it does so backwards
and then forwards, as BasicVSR does (Chan et al., CVPR 2021). Frames are restored alone before they are fused, as in
DVDnet (Tassano et al., ICIP 2019), since a network that gets its noisy neighbours at once learns only to average.

All convolutions work on *cells*. A cell is 2x2 pixels for denoising, and one pixel of the input for upscaling. Only
luma is carried at full size, and chroma has one value a cell, as in 4:2:0 video.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from acutance.media.pixels import as_floats
from acutance.models.chunks import Chunking
from acutance.models.clip_network import RecurrentClipNetwork
from acutance.models.filters import enlarged, halved
from acutance.models.fused import convolved
from acutance.models.lanes import meanwhile, one_ahead
from acutance.models.network import State, at_least_fp32, channels_last, is_exporting, padded_to, require_sizes
from acutance.models.optical_flow import pyramid_flow
from acutance.models.planes import planar, shuffled, unshuffled
from acutance.models.strips import goes_in_strips, in_strips, narrowed, widened
from acutance.systems.video.layers import CORRECTION, Level, conv, from_luma_and_chroma, to_luma_and_chroma
from acutance.systems.video.passes import Frame, Pass

_FORGOTTEN = 0.5
"""Of what an upscaler carries into its next chunk. Errors would otherwise add up in a still scene."""
_GROUP_CELLS = 2**18
_CHUNK_CELLS = 14 * 640 * 360
"""All wait in memory between the two passes."""
_Flows = Callable[[], list[Tensor | None]]


class RecurrentFusion(RecurrentClipNetwork):
    """A single-frame U-Net with `blocks` at each size, and `levels` coarser ones. Then `pass_blocks` in each pass.

    The coarser levels let a blind denoiser tell how strong the noise is, and `pass_levels` do so from its flicker. Each
    pass carries `memory` channels beside its result. Without the `backward` pass, no result depends on a later frame.
    With `fine_alignment`, a pass corrects the flow by a fraction of a pixel, and trusts each pixel of a cell apart.
    """

    architecture = "fusion"
    chunk = 16
    works_in_strips = True

    def __init__(
        self,
        scale: int = 1,
        width: int = 32,
        blocks: int = 1,
        levels: int = 2,
        pass_blocks: int = 1,
        memory: int = 8,
        backward: bool = True,
        pass_levels: int = 0,
        fine_alignment: bool = False,
    ) -> None:
        super().__init__()
        require_sizes(scale=(scale, 1, 8), width=(width, 1, 512), memory=(memory, 1, width))
        require_sizes(blocks=(blocks, 0, 64), levels=(levels, 0, 5), pass_blocks=(pass_blocks, 0, 64))
        require_sizes(pass_levels=(pass_levels, 0, 5))
        self.scale, self.lookahead = scale, 2 if backward else 0
        self._stride, self._cell = (2, 2) if scale == 1 else (1, scale)
        self.multiple = self._stride * 2 ** max(levels, pass_levels)
        self.single = SingleFrame(3 * self._stride**2, width, blocks, levels, self._cell**2 + 2)
        new_pass = partial(Pass, self._cell, width, pass_blocks, pass_levels, memory, fine_alignment)
        self.backward_pass, self.forward_pass = new_pass() if backward else None, new_pass()
        # A cell's chroma at full size. A denoiser only chooses how much of the input's to keep.
        self.chroma = conv(width, 1 if scale == 1 else 2 * scale**2, kernel=1, zero=True)

    def chunking(self, length: int | None = None) -> Chunking:
        return replace(super().chunking(length), most_pixels=_CHUNK_CELLS * self._stride**2 if length is None else 0)

    def advance(self, clip: Tensor, count: int, state: State | None) -> tuple[Tensor, State | None]:
        """The state is the last frame's grey image, and then what the forward pass carries."""
        results: list[Tensor] = []
        state = self._advance(clip.unbind(1), count, state, results.append)
        return torch.stack(results, dim=1), state

    def restore_frames(
        self, frames: Sequence[Tensor], kept: range, state: State | None, put: Callable[[Tensor], None]
    ) -> State | None:
        if not goes_in_strips(frames[0]):
            return super().restore_frames(frames, kept, state, put)
        height, width = (self.scale * side for side in frames[0].shape[-2:])
        padded = [padded_to(frame, self.multiple) for frame in frames]
        return self._advance(padded, kept.stop, state, lambda result: put(result[:, None, :, :height, :width]))

    def _advance(
        self, images: Sequence[Tensor], count: int, state: State | None, put: Callable[[Tensor], None]
    ) -> State:
        frames, greys = self._backwards(images[: count if self.backward_pass is None else None], count)
        earlier, carried = (None, None) if state is None else (state[0], state[1:])
        fresh = frames[-1].estimate
        groups, befores = self._groups(images[:count]), [earlier, *greys]
        seeking = (
            meanwhile(partial(_flows, greys[times.start : times.stop], befores[times.start])) for times in groups
        )
        for times, flows in zip(groups, one_ahead(seeking), strict=True):
            finished = []
            for flow in flows():
                frame, carried = self.forward_pass(_widened(frames.pop(0)), carried, flow)
                finished.append(frame)
            [results] = _for_each(self._in_colour, [images[time] for time in times], *zip(*finished, strict=True))
            del finished, frame
            for result in results:
                put(result)
        assert carried is not None
        if self.scale > 1 and self.backward_pass is not None:
            carried = carried[0].lerp(fresh, _FORGOTTEN), *carried[1:]
        return greys[-1], *carried

    def _backwards(self, images: Sequence[Tensor], count: int) -> tuple[list[Frame], list[Tensor]]:
        """The first `count` frames as the backward pass leaves them, and their grey images."""
        frames, kept_greys, carried = list[Frame](), list[Tensor](), None
        for times, (estimates, features, greys), wait in one_ahead(self._each_alone(images)):
            flows = wait()
            for time, grey in zip(reversed(times), greys, strict=True):
                frame = Frame(estimates.pop(0), features.pop(0))
                if self.backward_pass is not None:
                    frame, carried = self.backward_pass(frame, carried, flows.pop(0))
                if time < count:
                    frames.append(frame._replace(features=narrowed(frame.features)) if time else frame)
                    kept_greys.append(grey)
                del frame
        return frames[::-1], kept_greys[::-1]

    def _each_alone(self, images: Sequence[Tensor]) -> Iterator[tuple[range, list[list[Tensor]], _Flows]]:
        """Backwards, each group with what `_alone` makes of its frames, and with their flows."""
        later = None
        for times in reversed(self._groups(images)):
            made = _for_each(self._alone, [images[time] for time in reversed(times)])
            yield times, made, meanwhile(partial(_flows, [] if self.backward_pass is None else made[2], later))
            later = made[2][-1]

    def _groups(self, images: Sequence[Tensor]) -> list[range]:
        """Small frames go through together, since a flow takes some hundred operations whatever its size."""
        count = len(images)
        if torch.is_grad_enabled() or is_exporting():
            return [range(count)]
        length = max(1, _GROUP_CELLS * self._stride**2 // images[0][:, 0].numel())
        return [range(start, min(start + length, count)) for start in range(0, count, length)]

    def _alone(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's estimate and features, and its luma on the cells, to find motion in."""
        reach = 0 if self.scale == 1 else 2
        cells, estimate = in_strips(
            self._cells, images, reach=reach, multiple=self._stride, depth=2 * self.scale**2 + 2
        )
        estimate, features = self.single(cells, estimate)
        return estimate, features, estimate[:, :-2].detach().mean(1, keepdim=True)

    def _cells(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """What the layers see, and the first estimate."""
        planes = to_luma_and_chroma(as_floats(planar(images)))
        cells = unshuffled(planes, self._stride) if self.scale == 1 else planes
        if self.scale == 1:
            estimate = cells[:, :4], halved(planes[:, 1:])
        else:
            luma = enlarged(planes[:, :1], self.scale, "bicubic")
            estimate = unshuffled(luma, self._cell), planes[:, 1:]
        return channels_last(2 * cells), torch.cat(estimate, dim=1)

    def _in_colour(self, images: Tensor, estimate: Tensor, features: Tensor) -> tuple[Tensor]:
        return (in_strips(self._coloured, features, estimate, images, reach=1, depth=4 * self._cell**2),)

    def _coloured(self, features: Tensor, estimate: Tensor, images: Tensor) -> Tensor:
        luma, chroma, fine = estimate[:, :-2], estimate[:, -2:], planar(at_least_fp32(self.chroma(features)))
        if self.scale == 1:
            given, kept = to_luma_and_chroma(as_floats(planar(images)))[:, 1:], (fine + 1).sigmoid()
            chroma = enlarged(chroma - kept * halved(given), 2).addcmul(enlarged(kept, 2), given)
        else:
            chroma = enlarged(chroma, self.scale).add(shuffled(fine, self.scale), alpha=CORRECTION)
        return from_luma_and_chroma(shuffled(luma, self._cell), chroma)


class SingleFrame(nn.Module):
    def __init__(self, inputs: int, width: int, blocks: int, levels: int, outputs: int) -> None:
        super().__init__()
        self.enter, self.body = conv(inputs, width), Level(width, blocks, levels)
        self.leave = conv(width, outputs, zero=True)

    def forward(self, cells: Tensor, estimate: Tensor) -> tuple[Tensor, Tensor]:
        """The corrected estimate, and the features."""
        features = self.body(channels_last(convolved(self.enter, cells)))
        return in_strips(self._corrected, features, estimate, reach=1, depth=8), features

    def _corrected(self, features: Tensor, estimate: Tensor) -> Tensor:
        return estimate.add(planar(at_least_fp32(convolved(self.leave, features))), alpha=CORRECTION)


@torch.no_grad()
def _flows(greys: Sequence[Tensor], before: Tensor | None) -> list[Tensor | None]:
    """From each to the one before it."""
    pairs = [
        torch.cat((one, other), 1) for one, other in zip(greys, (before, *greys), strict=False) if other is not None
    ]
    flows = pyramid_flow(torch.cat(pairs)).unflatten(0, (len(pairs), -1)).unbind() if pairs else ()
    return [*[None] * (before is None), *flows]


def _widened(frame: Frame) -> Frame:
    return frame._replace(features=widened(frame.features))


def _for_each(function: Callable[..., tuple[Tensor, ...]], *clips: Sequence[Tensor]) -> list[list[Tensor]]:
    """`function` of each frame of `clips`, as a clip for each of its results.

    Training's small patches go through as one batch. Whole frames go one by one, which keeps memory low.
    """
    if torch.is_grad_enabled() or is_exporting():
        results = function(*(torch.cat(list(clip)) for clip in clips))
        return [list(result.unflatten(0, (len(clips[0]), -1)).unbind()) for result in results]
    return [list(result) for result in zip(*map(function, *clips), strict=True)]
