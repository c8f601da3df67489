"""Telling interlaced video from film and progressive video, and making whole frames of each, by FFmpeg's filters."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, groupby, pairwise
from typing import Literal

import av
import cv2
import numpy as np

from acutance.errors import UserError
from acutance.media.videos.video_file import VideoFile
from acutance.media.videos.yuv import filtered, graph_for, planes_of

CYCLE = 5
"""3:2 pulldown makes so many frames of four."""
_ORDERS = ("tff", "bff")
_LEAST_SIDE, _LEAST_FRAMES = 16, 8
_LEAST_COMBED = 0.15
"""Of the frames that are looked at. Still ones show nothing, and film shows it in two or more of five."""
_CLEARLY = "intl_thres=1.12:prog_thres=1.3"
"""idet's own threshold for combs is passed by chance."""
_REPEAT = 0.75
"""A repeated frame changes by less than this, beside the quietest of the other four."""
_PLANAR = "|".join(
    f"{layout}{depth}" for layout in ("yuv420p", "yuv422p", "yuv444p", "gbrp") for depth in ("", "10le", "12le", "16le")
)

Frames = Iterable[av.VideoFrame]
_Filter = tuple[str, str | None]


@dataclass(frozen=True)
class Scan:
    """How frames are to be made whole."""

    method: Literal["none", "frames", "fields", "match", "pulldown"]
    order: str = "tff"

    @property
    def ratio(self) -> Fraction:
        """The frames that it makes of one."""
        return {"fields": Fraction(2), "pulldown": Fraction(CYCLE - 1, CYCLE)}.get(self.method, Fraction(1))

    def note(self, tagged: str | None) -> str:
        """To follow the video's name. Empty where nothing changes."""
        first = "top" if self.order == "tff" else "bottom"
        return {
            "none": "is tagged as interlaced and is not, so its frames are taken as they are" if tagged else "",
            "frames": f"is deinterlaced at its own frame rate, from its {first} fields",
            "fields": f"is taken as interlaced, {first} field first, so each field becomes a frame (--deinterlace)",
            "match": "is film whose fields lie in the wrong frames, so they are matched again (--deinterlace)",
            "pulldown": "is telecined film, so it gets back its own four frames for each five (--deinterlace)",
        }[self.method]


def scan_of(video: VideoFile, stretches: Callable[[], Iterable[Frames]], tagged: str | None, mode: str) -> Scan:
    """From some stretches of it. The order that it is `tagged` with holds only where they show nothing else."""
    if min(video.size) < _LEAST_SIDE:
        if mode != "auto":
            raise UserError(f"{video.path} is too small to deinterlace: that takes {_LEAST_SIDE} pixels a side.")
        return Scan("none")
    seen = _verdicts(map(_narrowed, stretches()))
    order, total = max(_ORDERS, key=seen.__getitem__), seen.total()
    is_one_order = seen[order] >= 4 * min(seen[one] for one in _ORDERS)
    is_combed = is_one_order and seen[order] >= max(_LEAST_COMBED * total, 1 if tagged else _LEAST_FRAMES / 2)
    order = order if is_combed else tagged or order
    if mode != "auto":
        return Scan("frames" if mode == "frames" else "fields", order)
    if not is_combed:
        is_progressive = not tagged or (seen["progressive"] > total / 2 and seen[order] < _LEAST_COMBED * total / 3)
        return Scan("none" if is_progressive else "fields", order)
    matched = [_narrowed(_matched(frames, order)) for frames in stretches()]
    if total < _LEAST_FRAMES or _verdicts(matched)[order] > seen[order] / 5:
        return Scan("fields", order)
    return Scan("pulldown" if 29 < (video.rate or 30) < 31 and _repeats_one_of_five(matched) else "match", order)


def progressive(frames: Frames, scan: Scan) -> Iterator[av.VideoFrame]:
    """Each depends only on its own cycle of five, and on two frames to each side."""
    if scan.method == "none":
        return iter(frames)
    deinterlace = f"parity={scan.order}:mode=send_{'field' if scan.method == 'fields' else 'frame'}"
    filters: list[_Filter] = [("bwdif", f"{deinterlace}:deint=all")]
    if scan.method in ("match", "pulldown"):
        # An edit can leave a field without its partner.
        frames, filters = _matched(frames, scan.order), [("bwdif", f"{deinterlace}:deint=interlaced")]
    if scan.method == "pulldown":
        filters.append(("decimate", f"cycle={CYCLE}"))
    return _through(frames, [*filters, ("setfield", "prog")])


def _matched(frames: Frames, order: str) -> Iterator[av.VideoFrame]:
    """Those that stay combed are tagged as interlaced.

    fieldmatch takes only 8 bits. So it works on copies, and the fields that it has chosen are taken from the originals.
    """
    near: deque[tuple[av.VideoFrame, av.VideoFrame]] = deque()

    def copies() -> Iterator[av.VideoFrame]:
        for frame in _through(frames, [("format", _PLANAR)]):
            near.append((frame, filtered(frame, ("format", "yuv420p"))))
            yield near[-1][1]

    for number, matched in enumerate(_through(copies(), [("fieldmatch", f"order={order}:combmatch=full")])):
        if number > 1:
            near.popleft()
        own = near[min(number, 1)]
        result = filtered(own[0], ("setfield", order if matched.interlaced_frame else "prog"))
        result.make_writable()
        for rows in (np.s_[::2], np.s_[1::2]):
            wanted = planes_of(matched)[0][rows]
            found = (frame for frame, copy in (own, *near) if np.array_equal(planes_of(copy)[0][rows], wanted))
            for plane, chosen in zip(planes_of(result), planes_of(next(found, own[0])), strict=True):
                plane[rows] = chosen[rows]
        yield result


def _narrowed(frames: Frames) -> list[av.VideoFrame]:
    """They keep their combs, and lose much of their noise."""
    return list(_through(frames, [("format", "gray"), ("scale", f"max(iw/8,{_LEAST_SIDE}):ih:flags=area")]))


def _verdicts(stretches: Iterable[Frames]) -> Counter[str]:
    """idet's, for each frame that has both neighbours."""
    judged = (list(_through(frames, [("idet", _CLEARLY)]))[1:-1] for frames in stretches)
    return Counter(frame.metadata["lavfi.idet.single.current_frame"] for frame in chain.from_iterable(judged))


def _repeats_one_of_five(stretches: Iterable[Frames]) -> bool:
    changes = np.zeros(CYCLE)
    for frames in stretches:
        # Blurred, so that the noise of a repeated frame does not count as change.
        small = [cv2.blur(planes_of(frame)[0].astype(np.float32), (1, 8)) for frame in frames]
        steps = [np.abs(after - before).mean() for before, after in pairwise(small)]
        changes += np.sort(np.reshape(steps[: len(steps) // CYCLE * CYCLE], (-1, CYCLE)).sum(0))
    return bool(changes[0] < _REPEAT * changes[1])


def _through(frames: Frames, filters: Sequence[_Filter]) -> Iterator[av.VideoFrame]:
    for _, alike in groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
        graph = graph_for(first := next(alike), filters, "time_base=1/30:frame_rate=30")
        for time, frame in enumerate(chain([first], alike, [None])):
            if frame is not None:
                frame.pts, frame.time_base = time, Fraction(1, 30)
            graph.vpush(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while True:
                    yield graph.vpull()
