"""Which encoder, settings and pixel format a video file gets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import av

from acutance.errors import UserError
from acutance.media.videos.yuv import depth_of, is_yuv

COMPRESSED_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm")
UNCOMPRESSED_SUFFIXES = (".y4m", ".yuv")
MUXERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".y4m": "yuv4mpegpipe", ".yuv": "rawvideo"}
_SAMPLINGS = ("420", "422", "444")
_DEPTHS = {8: "p", 10: "p10le", 12: "p12le", 16: "p16le"}
_LONGEST_H264_SIDE = 4096
"""That hardware decodes."""
_NEED_EVEN_SIDES = ("libx264", "libx265", "libsvtav1")


@dataclass(frozen=True)
class _Codec:
    encoder: str
    suffixes: tuple[str, ...]
    options: Mapping[str, str] = field(default_factory=dict)
    crf: int | None = None
    """The default, which is visually lossless."""
    most_crf: int = 51
    with_alpha: tuple[str, ...] = ()
    """The suffixes under which it holds alpha."""


# In the order of preference. Players that take 10 bits expect HEVC, and not H.264.
_CODECS = {
    # With AVX-512, x264 otherwise encodes the same frames differently from one time to the next.
    # Each frame that it looks ahead takes 7 MB at 1080p, and more than five do not make such files smaller.
    "h264": _Codec(
        "libx264", (".mp4", ".mov", ".mkv"), {"preset": "fast", "x264-params": "cpu-independent=1:rc-lookahead=5"}, 14
    ),
    "hevc": _Codec("libx265", (".mp4", ".mov", ".mkv"), {"preset": "fast", "x265-params": "log-level=none"}, 12),
    "vp9": _Codec(
        "libvpx-vp9", (".webm", ".mkv", ".mp4"), {"b": "0", "cpu-used": "4", "row-mt": "1"}, 18, 63, (".webm", ".mkv")
    ),
    "av1": _Codec("libsvtav1", (".webm", ".mkv", ".mp4"), {"preset": "8"}, 12, 63),
    "ffv1": _Codec("ffv1", (".mkv",), {"level": "3"}, with_alpha=(".mkv",)),
    "prores": _Codec("prores_ks", (".mov", ".mkv"), with_alpha=(".mov", ".mkv")),
    "raw": _Codec("rawvideo", UNCOMPRESSED_SUFFIXES),
}


@dataclass(frozen=True)
class Encoder:
    name: str
    options: dict[str, str]
    pixel_format: str

    def stored_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """An odd side's last row or column is repeated, where halved chroma needs that."""
        is_padded = self.name in _NEED_EVEN_SIDES and "420" in self.pixel_format
        return (size[0] + size[0] % 2, size[1] + size[1] % 2) if is_padded else size


@dataclass(frozen=True)
class Encoding:
    """What the user has asked for."""

    codec: str | None = None
    crf: int | None = None
    keeps_matrix: bool = False
    """Whoever names the input's matrix expects uncompressed output in the same."""
    strip_metadata: bool = False
    is_sheet: bool = False
    """The input and the result side by side, to which the input's projection does not apply."""

    def is_for_phones(self, path: Path) -> bool:
        """Whether the file is to hold only what phones and browsers play."""
        return self.codec is None and path.suffix.lower() == ".mp4"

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

    def encoder_for(self, path: Path, size: tuple[int, int], like: str = "yuv420p", alpha: bool = False) -> Encoder:
        """With the depth and chroma of the pixel format `like`, or the nearest that the codec has."""
        for_phones, fitting = self.is_for_phones(path), _fitting(path)
        bits = depth_of(like) if is_yuv(like) and not for_phones else min(depth_of(like), 10)
        candidates = [name for name in fitting if bits == 8 or name not in ("h264", "vp9")]
        suffix = path.suffix.lower()
        with_alpha = [name for name in (*candidates, *fitting) if alpha and suffix in _CODECS[name].with_alpha]
        if for_phones and max(size) > _LONGEST_H264_SIDE:
            candidates = ["hevc"]
        # A --crf is for the codecs that have one.
        defaults = [name for name in (*with_alpha, *candidates) if self.crf is None or _CODECS[name].crf]
        codec = _CODECS[name := self.codec or defaults[0]]
        crf, alpha = codec.crf if self.crf is None else self.crf, name in with_alpha
        # SVT-AV1 prints its settings unless told otherwise.
        os.environ.setdefault("SVT_LOG", "1")
        options = {**codec.options, **({} if crf is None else {"crf": str(crf)})}
        if name == "ffv1" and not is_yuv(like):
            layouts = ("bgra", "gbrap16le") if alpha else ("bgr0", "gbrp16le")
            return Encoder(codec.encoder, options, layouts[bits > 8])
        if name == "vp9" and alpha:
            return Encoder(codec.encoder, options, "yuva420p")  # Its other layouts with alpha are experimental.
        sampling = sampling_of(like) if is_yuv(like) and not for_phones else 0
        if not for_phones and (size[0] % 2 or size[1] % 2) and (codec.encoder in _NEED_EVEN_SIDES or not is_yuv(like)):
            sampling = 2
        return Encoder(codec.encoder, options, _nearest_format(codec.encoder, sampling, bits, alpha))


def _fitting(path: Path) -> list[str]:
    return [name for name, codec in _CODECS.items() if path.suffix.lower() in codec.suffixes]


def sampling_of(pixel_format: str) -> int:
    """A place in `_SAMPLINGS`."""
    chroma = av.VideoFormat(pixel_format, 4, 4).components[1]
    return 2 if chroma.width == 4 else 1 if chroma.height == 4 else 0


def _nearest_format(encoder: str, sampling: int, bits: int, alpha: bool) -> str:
    """Losing depth is worse than losing chroma, and both are worse than wasting either."""
    family = "yuva" if alpha else "yuv"
    costs = {
        f"{family}{chroma}{ending}": (depth < bits, place < sampling, abs(depth - bits), place)
        for depth, ending in _DEPTHS.items()
        for place, chroma in enumerate(_SAMPLINGS)
    }
    supported = {layout.name for layout in av.Codec(encoder, "w").video_formats or ()} or set(costs)
    return min(supported.intersection(costs), key=costs.__getitem__)
