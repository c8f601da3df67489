"""Which encoder, settings and pixel format a video file gets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import av

from acutance.errors import UserError
from acutance.media.yuv import depth_of, is_yuv

COMPRESSED_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm")
UNCOMPRESSED_SUFFIXES = (".y4m", ".yuv")
MUXERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".y4m": "yuv4mpegpipe", ".yuv": "rawvideo"}
_SAMPLINGS = ("420", "422", "444")
_DEPTHS = (8, 10, 12, 16)


@dataclass(frozen=True)
class _Codec:
    encoder: str
    suffixes: tuple[str, ...]
    options: Mapping[str, str] = field(default_factory=dict)
    crf: int | None = None
    """The default, which is visually lossless."""
    most_crf: int = 51


# In the order of preference. Players that take 10 bits expect HEVC, and not H.264.
_CODECS = {
    # With AVX-512, x264 otherwise encodes the same frames differently from one time to the next.
    "h264": _Codec("libx264", (".mp4", ".mov", ".mkv"), {"preset": "fast", "x264-params": "cpu-independent=1"}, 14),
    "hevc": _Codec("libx265", (".mp4", ".mov", ".mkv"), {"preset": "fast", "x265-params": "log-level=none"}, 12),
    "vp9": _Codec("libvpx-vp9", (".webm", ".mkv", ".mp4"), {"b": "0", "cpu-used": "4", "row-mt": "1"}, 18, 63),
    "av1": _Codec("libsvtav1", (".webm", ".mkv", ".mp4"), {"preset": "8"}, 12, 63),
    "prores": _Codec("prores_ks", (".mov", ".mkv")),
    "ffv1": _Codec("ffv1", (".mkv",), {"level": "3"}),
    "raw": _Codec("rawvideo", UNCOMPRESSED_SUFFIXES),
}


@dataclass(frozen=True)
class Encoder:
    name: str
    options: dict[str, str]
    pixel_format: str


@dataclass(frozen=True)
class Encoding:
    """What the user has asked for."""

    codec: str | None = None
    crf: int | None = None

    def require_fit(self, path: Path) -> None:
        fitting = _fitting(path)
        if self.codec is not None and self.codec not in fitting:
            suffixes = " or ".join(_CODECS[self.codec].suffixes)
            raise UserError(f"{path}: a {path.suffix} file cannot hold {self.codec}. Write a {suffixes} file.")
        codec = _CODECS[name := self.codec or fitting[0]]
        if self.crf is not None and codec.crf is None:
            raise UserError(f"{path} is written as {name}, which has no --crf. Leave it out.")
        if self.crf is not None and self.crf > codec.most_crf:
            raise UserError(f"--crf is {self.crf}, but {name} takes 0 (the best) to {codec.most_crf}.")

    def encoder_for(self, path: Path, size: tuple[int, int], like: str = "yuv420p") -> Encoder:
        """With the depth and chroma of the pixel format `like`, or the nearest that the codec has."""
        bits = depth_of(like) if is_yuv(like) else min(depth_of(like), 10)
        candidates = [name for name in _fitting(path) if bits == 8 or name not in ("h264", "vp9")]
        codec = _CODECS[name := self.codec or candidates[0]]
        crf = codec.crf if self.crf is None else self.crf
        # SVT-AV1 prints its settings unless told otherwise.
        os.environ.setdefault("SVT_LOG", "1")
        options = {**codec.options, **({} if crf is None else {"crf": str(crf)})}
        if name == "ffv1" and not is_yuv(like):
            return Encoder(codec.encoder, options, "bgr0" if bits == 8 else "gbrp16le")
        return Encoder(codec.encoder, options, _nearest_format(codec.encoder, _sampling(like, size), bits))


def _fitting(path: Path) -> list[str]:
    return [name for name, codec in _CODECS.items() if path.suffix.lower() in codec.suffixes]


def _sampling(like: str, size: tuple[int, int]) -> int:
    """A place in `_SAMPLINGS`. Halved chroma needs even sides."""
    if size[0] % 2 or size[1] % 2:
        return 2
    if not is_yuv(like):
        return 0
    chroma = av.VideoFormat(like, 4, 4).components[1]
    return 2 if chroma.width == 4 else 1 if chroma.height == 4 else 0


def _nearest_format(encoder: str, sampling: int, bits: int) -> str:
    """Losing depth is worse than losing chroma, and both are worse than wasting either."""
    validation_errors = {
        f"yuv{chroma}p{f'{depth}le' * (depth > 8)}": (depth < bits, place < sampling, abs(depth - bits), place)
        for depth in _DEPTHS
        for place, chroma in enumerate(_SAMPLINGS)
    }
    supported = {layout.name for layout in av.Codec(encoder, "w").video_formats or ()} or set(validation_errors)
    return min(supported.intersection(validation_errors), key=validation_errors.__getitem__)
