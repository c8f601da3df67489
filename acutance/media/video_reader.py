"""Opening video containers, reading their index, and decoding them. A file that is cut short is refused."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

from acutance.errors import UserError

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".y4m", ".mpg", ".mpeg", ".mts", ".ts")
_DROPPED_AT_THE_END = 4


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    """The file, with FFmpeg's errors turned into messages. Playlists, which name other files and hosts, are refused."""
    allowed = "mov,matroska,avi,yuv4mpegpipe,mpeg,mpegts,mpegvideo"
    try:
        with av.open(
            str(path.absolute()), options={"format_whitelist": allowed}, metadata_errors="replace"
        ) as container:
            if not container.streams.video:
                raise UserError(f"{path} holds no video.")
            yield container
    except av.FFmpegError as error:
        raise UserError(f"{path} cannot be read as a video: {error.strerror}. Is it damaged or cut short?") from None


def decode(path: Path, from_time: int | None = None) -> Iterator[av.VideoFrame]:
    """Frames in order, from the start or from the key frame at or before the timestamp `from_time`."""
    with open_video(path) as container:
        stream = container.streams.video[0]
        if from_time is not None:
            container.seek(from_time, stream=stream)
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise UserError(f"{path} is damaged or cut short. Copy it again.")
            yield from packet.decode()


def timestamps(path: Path) -> tuple[list[int | None], int | None]:
    """Each frame's timestamp in order, and the last one's duration, without decoding. None where none is stored."""
    with open_video(path) as container:
        stream = container.streams.video[0]
        packets, end, last, reached = [], 0, (0, 0), 0
        for packet in container.demux(stream):
            if packet.size:
                packets.append((packet.pts, packet.is_discard))
                end = (packet.pos or 0) + packet.size
                reached = (packet.dts or 0) + (packet.duration or 1)
                last = last if packet.is_discard else max(last, (packet.pts or 0, packet.duration or 0))
        # FFmpeg passes over a Y4M file's unfinished last frame.
        if container.format.name == "yuv4mpegpipe" and packets and end < (container.size or 0) - len(b"\r\n"):
            raise UserError(f"{path} is cut short, after {len(packets)} whole frames. Copy it again.")
        # An AVI's count includes dropped frames. They take up time, though, which lost ones do not.
        if container.format.name == "avi" and packets and reached < stream.frames - _DROPPED_AT_THE_END:
            raise UserError(f"{path} is damaged or cut short: it lacks frames that it lists. Copy it again.")
        if "mov" in container.format.name and len(packets) < stream.frames and not any(cut for _, cut in packets):
            raise UserError(f"{path} is cut short: it has {len(packets)} of its {stream.frames} frames. Copy it again.")
        if "matroska" in container.format.name and packets:
            _check_duration(path, stream, max(time or 0 for time, _ in packets))
    times = [time for time, discarded in packets if not discarded]
    if not times:
        raise UserError(f"{path} holds no frames.")
    return times if None in times else sorted(times, key=lambda time: time or 0), last[1] or None


def _check_duration(path: Path, stream: av.VideoStream, last_time: int) -> None:
    """Matroska counts no frames, and a file cut short just ends. Its writers note each track's duration, though."""
    if match := re.fullmatch(r"([0-9]+):([0-9]+):([0-9]+\.?[0-9]*)", stream.metadata.get("DURATION", "")):
        promised = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
        found = float(last_time * (stream.time_base or 0) + 2 / (stream.guessed_rate or 1))
        # A last frame may be shown for longer than the others.
        if found < promised - min(1.0, promised / 10):
            raise UserError(f"{path} is cut short: it has {found:.1f} of its {promised:.1f} seconds. Copy it again.")
