"""Our rate-distortion curve beside x264's and x265's: python tools/rate_distortion.py MODEL VIDEO... --out DIR

Every codec gets the same RGB frames and intra period, and is scored by its real bytes and RGB PSNR. DIR gets
curves.png and curves.json. Needs the extra `curves`. docs/performance.md gives the method.
"""

import json
import math
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import av
import bjontegaard
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from acutance.cli.flags import add_raw_format_flags
from acutance.command_line import Parser, add_device_flag, exit_status, positive
from acutance.console import Progress, say
from acutance.engine.hardware import choose_device
from acutance.errors import UserError
from acutance.files import atomic_write, write_text
from acutance.media.pixels import Pixels, to_tensor
from acutance.media.raw_format import RawFormat
from acutance.metrics.scorer import Scorer
from acutance.networks import HyTIP
from acutance.systems.hytip.codec.container import Header, Unit, write_acv
from acutance.systems.hytip.codec.sources import Source, open_source
from acutance.systems.hytip.codec.stream import Encoder, fingerprint
from acutance.systems.hytip.commands.codec_model import load_codec
from standard_codecs import VIDEO_CODECS, VideoCodec, jpeg_round_trip

OURS, OURS_INTRA = "hytip", "hytip, all intra"
_QPS = range(51, 0, -4)
_JPEG_QUALITIES = (1, 3, 5, 8, 12, 18, 26, 38, 52, 66, 78, 86, 92, 96, 100)
_PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")
_FEWEST_POINTS, _SMALLEST_SIDE = 4, 64


@dataclass(frozen=True)
class Point:
    setting: int
    """Our quality, a QP, or JPEG's quality."""
    bytes: int
    bpp: float
    psnr: float


@dataclass(frozen=True)
class Comparison:
    percent: float | None
    """How many more bits we need at equal PSNR. None where the curves share no range of PSNR."""
    psnr_range: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.percent is None or self.psnr_range is None:
            return "no BD-rate, since the curves share no range of PSNR"
        return f"BD-rate {self.percent:+.1f}% from {self.psnr_range[0]:.2f} to {self.psnr_range[1]:.2f} dB"


@dataclass(frozen=True)
class Clip:
    path: Path
    source: Source
    frames: list[Pixels]

    @property
    def size(self) -> tuple[int, int]:
        return self.frames[0].shape[0], self.frames[0].shape[1]

    def point(self, setting: int, size: int, decoded: Sequence[Pixels]) -> Point:
        pairs = zip(decoded, self.frames, strict=True)
        psnr = fmean(Scorer(metrics=["psnr"]).one(to_tensor(a)[None], to_tensor(b)[None])["psnr"] for a, b in pairs)
        return Point(setting, size, 8 * size / (len(self.frames) * math.prod(self.size)), psnr)


def main(words: Sequence[str] | None = None) -> None:
    flags = _parser().parse_args(words)
    stated = RawFormat.from_flags(flags)
    codec = load_codec(flags.model).to(choose_device(flags.device))
    sources = [(path, _open(path, stated)) for path in flags.videos]
    if (flags.out / "curves.json").exists() and not flags.overwrite:
        raise UserError(f"{flags.out} holds curves already. Add --overwrite, or choose another folder.")
    flags.out.mkdir(parents=True, exist_ok=True)

    videos = [_measure(codec, _read(path, source, flags.frames), flags) for path, source in sources]
    means = {}
    for name in videos[0]["bd_rate"]:
        percents = [video["bd_rate"][name]["percent"] for video in videos]
        means[name] = None if None in percents else fmean(percents)
        if len(videos) > 1:
            mean = "no mean, since a video has no BD-rate" if None in percents else f"mean BD-rate {means[name]:+.1f}%"
            say(f"All videos against {name}: {mean}", result=True)
    settings = {
        "model": fingerprint(codec).hex(),
        "intra_period": flags.intra_period,
        "preset": flags.preset,
        **{standard.name: standard.settings("QP", flags.intra_period) for standard in VIDEO_CODECS},
        "pyav": av.__version__,
    }
    report = {"settings": settings, "mean_bd_rate": means, "videos": videos}
    write_text(flags.out / "curves.json", json.dumps(report, indent=1) + "\n")
    _plot(videos, flags.out / "curves.png")
    say(f"The plot and the points are in {flags.out}. A positive BD-rate means that we need more bits.")


def compare(ours: Sequence[Point], anchor: Sequence[Point]) -> Comparison:
    """Bjøntegaard's delta rate (VCEG-M33), with piecewise cubic interpolation, only where both curves were measured."""
    curves = _rising(anchor), _rising(ours)
    low, high = max(curve[0].psnr for curve in curves), min(curve[-1].psnr for curve in curves)
    if low >= high:
        return Comparison(None)
    axes = ([getattr(point, axis) for point in curve] for curve in curves for axis in ("bpp", "psnr"))
    percent = bjontegaard.bd_rate(*axes, method="pchip", require_matching_points=False, min_overlap=0)
    return Comparison(float(percent), (low, high))


def _rising(points: Sequence[Point]) -> list[Point]:
    """Without the points that a cheaper one matches or beats."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point.bpp, -point.psnr)):
        if not kept or point.psnr > kept[-1].psnr:
            kept.append(point)
    return kept


def _parser() -> Parser:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a codec's run folder, model file or checkpoint")
    add("videos", metavar="VIDEO", type=Path, nargs="+", help="a video, a folder of frames, or raw YUV")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--overwrite", action="store_true", help="replace curves that exist")
    add("--frames", type=positive, default=32, metavar="N", help="of each video, from its start (default: 32)")
    add("--intra-period", type=positive, default=32, metavar="N", help="(default: 32)")
    add("--qualities", type=int, choices=range(64), nargs="+", default=[0, 21, 42, 63], metavar="0..63")
    add("--preset", choices=_PRESETS, default="medium", help="of x264 and x265 (default: medium)")
    add("--also", choices=("jpeg", "intra"), nargs="+", default=[], help="JPEG frames, or our intra frames alone")
    add_raw_format_flags(add)
    add_device_flag(parser)
    return parser


def _open(path: Path, stated: RawFormat) -> Source:
    source = open_source(path, stated)
    height, width = source.size
    if min(height, width) < _SMALLEST_SIDE:
        raise UserError(f"{path} is {width}x{height}, and x265 needs {_SMALLEST_SIDE} pixels a side. Use a larger one.")
    for note in source.notes:
        say(note)
    if height % 2 or width % 2:
        say(f"{path} is {width}x{height}. 4:2:0 needs even sides, so every codec gets it less a row or column.")
    return source


def _read(path: Path, source: Source, count: int) -> Clip:
    height, width = (side - side % 2 for side in source.size)
    frames = [np.ascontiguousarray(frame[:height, :width]) for frame in islice(source.frames(), count)]
    return Clip(path, source, frames)


def _measure(codec: HyTIP, clip: Clip, flags: Namespace) -> dict[str, Any]:
    periods = {OURS: flags.intra_period} | ({OURS_INTRA: 1} if "intra" in flags.also else {})
    qualities = sorted(set(flags.qualities))
    with closing(Progress(clip.path.name, len(periods) * len(qualities) * len(clip.frames), "frame")) as progress:
        curves = {
            name: [_our_point(codec, clip, quality, period, progress.advance) for quality in qualities]
            for name, period in periods.items()
        }
    top = max(point.psnr for points in curves.values() for point in points)
    for standard in VIDEO_CODECS:
        curves[standard.name] = _up_to(top, (_standard_point(standard, clip, qp, flags) for qp in _QPS))
    if "jpeg" in flags.also:
        curves["jpeg"] = _up_to(top, (clip.point(q, *jpeg_round_trip(clip.frames, q)) for q in _JPEG_QUALITIES))

    comparisons = {name: compare(curves[OURS], points) for name, points in curves.items() if name != OURS}
    height, width = clip.size
    lines = [f"{clip.path}: {len(clip.frames)} frames of {width}x{height}, intra period {flags.intra_period}"]
    lines += [f"  quality {point.setting:2}: {point.bpp:.4f} bpp, {point.psnr:.2f} dB" for point in curves[OURS]]
    lines += [f"  against {name}: {comparison}" for name, comparison in comparisons.items()]
    if dropped := len(curves[OURS]) - len(_rising(curves[OURS])):
        lines.append(f"  Left out of the BD-rates: {dropped} of our points, which cost more for no higher PSNR")
    say(*lines, result=True)
    return {
        "name": clip.path.resolve().name,
        "width": width,
        "height": height,
        "frames": len(clip.frames),
        "curves": {name: [asdict(point) for point in points] for name, points in curves.items()},
        "bd_rate": {name: asdict(comparison) for name, comparison in comparisons.items()},
    }


def _our_point(codec: HyTIP, clip: Clip, quality: int, period: int, on_frame: Callable[[], None]) -> Point:
    encoder, decoded = Encoder(codec, quality, period, scene_cuts=False), []

    def units() -> Iterator[Unit]:
        for pixels in clip.frames:
            encoded = encoder.encode(pixels)
            decoded.append(encoded.picture)
            on_frame()
            yield encoded.unit

    (height, width), source = clip.size, clip.source
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "clip.acv")
        write_acv(file, Header(width, height, source.rate, source.colour, source.aspect, fingerprint(codec)), units())
        return clip.point(quality, file.stat().st_size, decoded)


def _standard_point(standard: VideoCodec, clip: Clip, qp: int, flags: Namespace) -> Point:
    stream = standard.encode(clip.frames, clip.source.colour, qp, flags.intra_period, flags.preset)
    return clip.point(qp, len(stream), standard.decode(stream, clip.source.colour))


def _up_to(psnr: float, points: Iterable[Point]) -> list[Point]:
    """From a codec's coarsest setting until it passes `psnr`, so that the curves overlap wherever they can."""
    taken = []
    for point in points:
        taken.append(point)
        if point.psnr >= psnr and len(taken) >= _FEWEST_POINTS:
            break
    return taken


def _plot(videos: Sequence[dict[str, Any]], path: Path) -> None:
    columns = min(3, len(videos))
    rows = math.ceil(len(videos) / columns)
    figure = Figure((5 * columns, 4 * rows), layout="constrained")
    for place, video in enumerate(videos, start=1):
        axes = figure.add_subplot(rows, columns, place, xscale="log", xlabel="bits a pixel", ylabel="RGB PSNR (dB)")
        for name, points in video["curves"].items():
            bpp, psnr = ([point[axis] for point in points] for axis in ("bpp", "psnr"))
            axes.plot(bpp, psnr, "o-", label=name, linewidth=2.5 if name == OURS else 1.2, markersize=4)
        title = f"{video['name']}\n{video['frames']} frames of {video['width']}x{video['height']}"
        axes.set_title(title, fontsize="medium", parse_math=False)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    with atomic_write(path) as partial:
        figure.savefig(partial, dpi=110)


if __name__ == "__main__":
    with exit_status():
        main()
