"""Training clips for video deblurring, with the teacher's optical flow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.console import counted
from acutance.data import problems
from acutance.data.augment import SURROUND, choose_crop, vary_scene
from acutance.data.frame_cache import FrameCache
from acutance.data.frames import Frames
from acutance.data.inspection import check_patch
from acutance.data.scene import Scene
from acutance.data.shake import CameraPath, add_noise, film
from acutance.media.pixels import Pixels
from acutance.networks.mtu.motion import CELL
from acutance.recipes.vdblr import Shake

Flow = NDArray[np.float32]
_AHEAD = 2
_CROP_TRIES = 4


class ClipDataset:
    """One sample for each frame at which a clip can start, and one for each photograph.

    A sample has `input` (frames + 2, patch, patch, 3) and `target` (frames, patch, patch, 3) as bytes. With `teacher`
    it also has `flow` (frames, 2, patch / 4, patch / 4): the motion in pixels from each sharp frame to the one before,
    x then y, averaged over 4x4 cells.

    Every clip gets one random flip and quarter turn. `augment` adds what helps a short run on little data: crops with
    detail, shuffled colours, and for sharp-only scenes a random scale and contrast.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        *,
        frames: int,
        patch: int,
        shake: Shake,
        teacher: bool = True,
        augment: bool = False,
        cache_bytes: int = 0,
    ) -> None:
        self._scenes, self._frames, self._patch, self._shake = scenes, frames, patch, shake
        self._teacher, self._augment = teacher, augment
        self.cache = FrameCache(cache_bytes)
        self._check()
        self._ends = np.cumsum([1 if s.is_photograph else len(s.span) - frames - _AHEAD + 1 for s in scenes])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def sources(self) -> Iterator[tuple[Frames, range]]:
        """All that samples are cut from."""
        return ((side, scene.span) for scene in self._scenes for side in scene.sides)

    def draw(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        # OpenCV's own threads gain nothing on crops, and can hang in a forked worker.
        cv2.setNumThreads(0)
        scene, start = self._locate(index)
        span = range(start, start + self._frames + _AHEAD)
        turns, flipped = int(rng.integers(4)), rng.integers(2)

        def orient(pixels: Pixels) -> Pixels:
            return np.rot90(pixels[:, ::-1] if flipped else pixels, turns)

        blurred_crops, sharp_crops, flow = self._cut(scene, span, orient, rng)
        blurred, sharp = _stacked(blurred_crops), _stacked(sharp_crops)
        colours = rng.permutation(3) if self._augment else slice(None)
        sample: dict[str, np.ndarray] = {
            "input": blurred[..., colours],
            "target": sharp[..., colours],
        }
        if self._teacher:
            sample["flow"] = estimate_flow(sharp) if flow is None else flow
        return sample

    def name_of(self, index: int) -> str:
        """The photograph, or the clip's first frame."""
        scene, start = self._locate(index)
        return scene.name_of(start)

    def _locate(self, index: int) -> tuple[Scene, int]:
        number = int(np.searchsorted(self._ends, index, side="right"))
        scene = self._scenes[number]
        return scene, scene.span.start + index - (int(self._ends[number - 1]) if number else 0)

    def _cut(
        self, scene: Scene, span: range, orient: Callable[[Pixels], Pixels], rng: np.random.Generator
    ) -> tuple[list[Pixels], list[Pixels], Flow | None]:
        """Blurred and sharp crops, and their flow where it is known exactly."""
        if scene.is_photograph:
            whole = self.cache.read(scene.sharp, range(1)) * len(span)
        else:
            whole = self.cache.read(scene.sharp, span if scene.blurred is None else span[:-_AHEAD])
        whole = [orient(pixels) for pixels in whole]
        top, left = choose_crop(whole[0], self._patch, rng, tries=_CROP_TRIES if self._augment else 1)
        if scene.blurred is not None:
            crop = np.s_[top : top + self._patch, left : left + self._patch]
            blurred = [orient(pixels)[crop] for pixels in self.cache.read(scene.blurred, span)]
            return blurred, [pixels[crop] for pixels in whole], None

        if self._augment:
            varied = vary_scene(whole[:1] if scene.is_photograph else whole, top, left, self._patch, rng)
            whole, top, left = varied * (len(whole) // len(varied)), SURROUND, SURROUND
        path = CameraPath(rng, rng.uniform(self._shake.min_speed, self._shake.max_speed), rng.uniform(0.6, 1))
        box, linear_light = (left, top, self._patch, self._patch), bool(rng.integers(2))
        views = [film(pixels, path, time, box, linear_light) for time, pixels in enumerate(whole)]
        noise = rng.uniform(0, self._shake.noise)
        blurred, sharp = [add_noise(view[0], noise, rng) for view in views], [view[1] for view in views[:-_AHEAD]]
        if not scene.is_photograph:
            return blurred, sharp, None
        offsets = np.array([path.offset(time) for time in range(self._frames)], np.float32)
        steps = np.diff(offsets, axis=0, prepend=offsets[:1])
        return blurred, sharp, np.tile(steps[:, :, None, None], (1, 1, self._patch // CELL, self._patch // CELL))

    def _check(self) -> None:
        short = [s for s in self._scenes if not s.is_photograph and len(s.span) < self._frames + _AHEAD]
        fitting = min((len(scene.span) for scene in short), default=0) - _AHEAD
        remedy = f"Remove them, or lower --frames to {fitting}" if fitting > 0 else "Remove them"
        if any(len(scene.sharp) == 1 for scene in short):
            remedy += " (pairs from a list, or whose names are not one numbered series, are separate pictures)"
        with problems.together():
            problems.report(
                f"Some videos are shorter than a clip, which takes {self._frames + _AHEAD} frames (--frames, and "
                f"{_AHEAD} more). {remedy}:",
                (f"{scene.sharp.location} has {counted(len(scene.span), 'frame')} to train on" for scene in short),
            )
            check_patch((scene.sharp for scene in self._scenes), self._patch)


def _stacked(crops: Sequence[Pixels]) -> Pixels:
    """`np.stack`, which copies a turned or flipped view a byte at a time, and is many times slower than OpenCV."""
    stack = np.empty((len(crops), *crops[0].shape), np.uint8)
    for place, crop in zip(stack, crops, strict=True):
        if is_transposed := abs(crop.strides[0]) < abs(crop.strides[1]):
            crop = crop.swapaxes(0, 1)
        down, across = (1 if stride > 0 else -1 for stride in crop.strides[:2])
        # As it lies in memory, but for the order of its rows, which numpy changes quickly.
        stored = crop[::down, ::across]
        crop = (stored if across == 1 else np.asarray(cv2.flip(stored, 1), np.uint8))[::down]
        place[:] = cv2.transpose(crop) if is_transposed else crop
    return stack


def estimate_flow(frames: Iterable[Pixels]) -> Flow:
    """Kroeger et al., "Fast Optical Flow using Dense Inverse Search", ECCV 2016. Zero for the first frame."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    grey = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in frames]
    cells = grey[0].shape[1] // CELL, grey[0].shape[0] // CELL
    flows = [np.zeros((*cells[::-1], 2), np.float32)]
    for earlier, later in pairwise(grey):
        flow = search.calc(later, earlier, None)  # type: ignore[call-overload]
        flows.append(np.asarray(cv2.resize(flow, cells, interpolation=cv2.INTER_AREA), np.float32))
    return np.stack(flows).transpose(0, 3, 1, 2)
