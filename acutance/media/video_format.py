"""What a video file is to be: its encoder, timing and tags, and what it cannot keep of its source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorRange

from acutance.media.colour import BT709, UNSPECIFIED, Colour
from acutance.media.decoded_image import DecodedImage
from acutance.media.encoders import UNCOMPRESSED_SUFFIXES, Encoder, Encoding
from acutance.media.frame_traits import Traits, traits_of
from acutance.media.orientation import UPRIGHT
from acutance.media.pixels import ImageArray, to_rgb
from acutance.media.tracks import Track, other_contents, plan_tracks
from acutance.media.video_file import VideoFile
from acutance.media.yuv import depth_of, filtered, is_yuv, range_tag, to_yuv

_RGB_MATRIX = 0
_HDR_OPTIONS = {
    "libx264": ("x264-params", "mastering-display", "cll"),
    "libx265": ("x265-params", "master-display", "max-cll"),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light"),
}
_CODE_FIELDS = ("libx264", "prores_ks", "ffv1", "rawvideo")


@dataclass(frozen=True)
class VideoFormat:
    path: Path
    encoder: Encoder
    size: tuple[int, int]
    rate: Fraction
    colour: Colour
    aspect: Fraction = Fraction(1)
    traits: Traits = Traits()  # noqa: RUF009 (it is frozen)
    names_range: bool = True
    source: VideoFile | None = None
    """Whose timing, chapters and tags the file gets."""
    tracks: tuple[Track, ...] = ()
    notes: tuple[str, ...] = ()
    repeatable: bool = False
    """The same frames give the same bytes, whatever the number of cores."""

    def configure(self, context: av.VideoCodecContext) -> None:
        colour, order = self.colour, self.traits.field_order
        context.height, context.width = self.size
        context.pix_fmt, context.time_base, context.framerate = self.encoder.pixel_format, 1 / self.rate, self.rate
        context.sample_aspect_ratio = self.aspect
        context.color_primaries, context.color_trc = colour.primaries, colour.transfer
        context.colorspace, context.color_range = _RGB_MATRIX, ColorRange.JPEG
        options = self.encoder.options | _hdr_options(self.encoder, self.traits)
        if is_yuv(self.encoder.pixel_format):
            context.colorspace = colour.matrix
            context.color_range = range_tag(colour) if self.names_range else ColorRange.UNSPECIFIED
            options["chroma_sample_location"] = self.traits.siting
        if order:
            options |= {"field_order": "tt" if order == "tff" else "bb", "flags": "+ildct+ilme"}
            if self.encoder.name == "libx264":
                options["x264-params"] = ":".join(filter(None, (options.get("x264-params"), f"{order}=1")))
        if self.encoder.name == "libx265" and self.path.suffix.lower() != ".mkv":
            context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default
        if self.repeatable:
            context.thread_count = 1
        context.options = options

    def frame_of(self, levels: ImageArray) -> av.VideoFrame:
        layout, order = self.encoder.pixel_format, self.traits.field_order
        if is_yuv(layout):
            return to_yuv(to_rgb(levels), self.colour, layout, self.traits.siting, order)
        frame = av.VideoFrame.from_ndarray(to_rgb(levels), "rgb24" if levels.itemsize == 1 else "rgb48le")
        return filtered(frame, ("setfield", order)) if order else frame


def format_of_images(
    path: Path, first: DecodedImage, size: tuple[int, int], rate: Fraction, encoding: Encoding
) -> VideoFormat:
    encoder = encoding.encoder_for(path, size, "rgb24" if first.levels.itemsize == 1 else "rgb48le")
    colour = _colour_for_rgb(path).with_png_chunks(first.png_chunks)
    notes = [f"{path} is written without the images' alpha or colour profile."]
    is_lost = first.alpha is not None or bool(first.profile)
    return VideoFormat(path, encoder, size, rate, colour, traits=_usual_traits(path), notes=tuple(notes * is_lost))


def format_like(
    source: VideoFile,
    path: Path,
    size: tuple[int, int],
    rate: Fraction,
    encoding: Encoding,
    piped: Traits | None = None,
) -> VideoFormat:
    """`rate` serves where the source has none. `piped` are the traits of a source that cannot be opened again."""
    source.require_one_size()
    encoder = encoding.encoder_for(path, size, source.pixel_format)
    has_only_frames = source.is_raw or piped is not None
    is_bare = has_only_frames or path.suffix.lower() in UNCOMPRESSED_SUFFIXES
    rate = (is_bare and source.mean_of_uneven_rate()) or source.rate or rate
    traits = piped or (Traits("center") if source.is_raw else traits_of(source.path))
    tracks, losses = ((), []) if has_only_frames else plan_tracks(source, path)
    losses += _losses(source, encoder, path, rate)
    losses += [f"without the input's {name}" for name in traits.others]
    if (traits.display or traits.light) and encoder.name not in _HDR_OPTIONS:
        losses.append("without the input's HDR display and light levels. hevc, h264 and av1 keep them")
    if len(source.shifts) > 1:
        losses.append(f"with the input's {len(source.shifts)} parts one after the other, where its clock jumps")
    if traits.field_order:
        if size[0] != source.size[0] or source.orientation != UPRIGHT:
            losses.append(
                "as progressive, since upscaling or turning mixes its two fields. Deinterlace the input first"
            )
            traits = replace(traits, field_order=None)
        elif encoder.name not in _CODE_FIELDS or (encoder.name == "libx264" and size[0] % 4):
            losses.append("without the input's field order. prores and ffv1 keep it, as h264 mostly does")
            traits = replace(traits, field_order=None)
    return VideoFormat(
        *(path, encoder, size, rate, _colour_of(source, path, size), source.aspect, traits),
        names_range="range" not in source.assumed,
        source=None if is_bare else source,
        tracks=tracks,
        notes=tuple(f"{path} is written {loss}." for loss in losses),
    )


def lost_in_images(source: VideoFile) -> list[str]:
    """What a folder of its frames does not hold."""
    if source.is_raw:
        return []
    traits = traits_of(source.path)
    lost = {"field order": traits.field_order, "HDR display and light levels": traits.display or traits.light}
    return [*other_contents(source.path), *(name for name, is_there in lost.items() if is_there), *traits.others]


def _usual_traits(path: Path) -> Traits:
    """Raw YUV cannot say where its chroma lies, and is read back as centred."""
    return Traits("center") if path.suffix.lower() in UNCOMPRESSED_SUFFIXES else Traits()


def _hdr_options(encoder: Encoder, traits: Traits) -> dict[str, str]:
    if encoder.name not in _HDR_OPTIONS or not (traits.display or traits.light):
        return {}
    option, display, light = _HDR_OPTIONS[encoder.name]
    settings = [encoder.options[option]] if option in encoder.options else []
    if traits.display:
        units = zip(traits.display, [50_000] * 8 + [10_000] * 2, strict=True)
        values = [f"{float(value):.5f}" if encoder.name == "libsvtav1" else round(value * n) for value, n in units]
        settings.append(display + "=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values))
    if traits.light:
        settings.append(f"{light}={traits.light[0]},{traits.light[1]}")
    return {option: ":".join(settings)}


def _colour_for_rgb(path: Path) -> Colour:
    """Uncompressed files cannot name a matrix, and are read back as BT.601."""
    return Colour(UNSPECIFIED if path.suffix.lower() in UNCOMPRESSED_SUFFIXES else BT709)


def _colour_of(source: VideoFile, path: Path, size: tuple[int, int]) -> Colour:
    if not is_yuv(source.pixel_format):
        return replace(source.colour, matrix=_colour_for_rgb(path).matrix, full_range=False)
    # Players guess an unnamed matrix from the size. So it stays unnamed, unless a new size would change their guess.
    if "matrix" in source.assumed and _looks_like_hd(size) == _looks_like_hd(source.size):
        return replace(source.colour, matrix=UNSPECIFIED)
    return source.colour


def _looks_like_hd(size: tuple[int, int]) -> bool:
    return size[0] > 576 or size[1] >= 1280


def _losses(source: VideoFile, encoder: Encoder, path: Path, rate: Fraction) -> Iterator[str]:
    before, after, suffix = depth_of(source.pixel_format), depth_of(encoder.pixel_format), path.suffix.lower()
    if after < before:
        yield f"at {after} bits, and not the input's {before}. An .mkv file with --codec ffv1 keeps them"
    if any(part.is_alpha for part in av.VideoFormat(source.pixel_format).components):
        yield "without the input's alpha"
    if suffix in UNCOMPRESSED_SUFFIXES:
        layout = f"{encoder.pixel_format} in {source.colour if is_yuv(source.pixel_format) else 'BT.601'}"
        yield f"as {layout}, at {float(rate):.5g} frames a second, evenly. It cannot name a matrix"
    if source.aspect != 1 and suffix in (".mkv", ".webm", ".y4m") and encoder.name not in ("libx264", "libx265"):
        yield f"without the pixel aspect {source.aspect}. An .mp4 or .mov file keeps it, as do h264 and hevc"
