"""What a video file holds beside its pictures: sound, subtitles, fonts, chapters and tags.

A track is copied if a trial shows that the new file can hold it. If not, sound and text are encoded again.
"""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from acutance.media.encoders import MUXERS, UNCOMPRESSED_SUFFIXES
from acutance.media.frame_index import LONGEST_PAUSE
from acutance.media.video_file import VideoFile
from acutance.media.video_reader import main_stream, may_restart_its_clock, open_video

_OF_THE_CONTAINER = ("major_brand", "minor_version", "compatible_brands", "encoder")
_TEXT_ENCODERS = {".mp4": "mov_text", ".mov": "mov_text", ".mkv": "subrip", ".webm": "webvtt"}
_PLAIN_STYLE = b"[Script Info]\n[V4+ Styles]\nFormat: Name, Fontsize, PrimaryColour\nStyle: Default,16,&Hffffff\n"
_TRIED_PACKETS = 8
_JITTER = Fraction(1, 20)
_LATE = 1
"""In seconds. A file that starts this late was cut from a longer one."""


class Track(NamedTuple):
    place: int
    """Among the source's streams."""
    encoder: str | None
    """None for a copy."""


def plan_tracks(source: Path, path: Path) -> tuple[tuple[Track, ...], list[str]]:
    """Those that a file at `path` gets, and what it changes or leaves out, to follow "is written"."""
    suffix, tracks, notes = path.suffix.lower(), list[Track](), list[str]()
    if suffix in UNCOMPRESSED_SUFFIXES:
        return (), [f"without the input's {name}" for name in other_contents(source)]
    with open_video(source) as container:
        for stream in (stream for stream in container.streams if stream is not main_stream(container)):
            ways = [Track(stream.index, encoder) for encoder in _encoders(stream, suffix)]
            if (track := next((way for way in ways if _works(source, way, suffix)), None)) is None:
                # A QuickTime file keeps its chapters in a track of this kind.
                notes += [f"without the input's {_name(stream)}"] * (stream.type != "data" or not container.chapters())
                continue
            tracks.append(track)
            if track.encoder:
                cost = {"libopus": ", which is lossy. An .mkv file keeps it"}.get(
                    track.encoder, ", which loses nothing"
                )
                cost = cost if stream.type == "audio" else ", as plain text"
                notes.append(f"with the input's {_name(stream)} encoded again as {track.encoder}{cost}")
    return tuple(tracks), list(dict.fromkeys(notes))


def other_contents(source: Path) -> list[str]:
    with open_video(source) as container:
        kinds = {"sound": container.streams.audio, "subtitles": container.streams.subtitles}
        return [name for name, found in (kinds | {"chapters": container.chapters()}).items() if found]


class Companions:
    """Gives `output` all but its pictures. Tracks are written in step with those, so that nothing piles up."""

    def __init__(self, source: VideoFile, tracks: tuple[Track, ...], output: OutputContainer, pictures: Stream) -> None:
        self._stack = ExitStack()
        container = self._stack.enter_context(open_video(source.path))
        tick = source.tick or Fraction(0)
        start = (source.times[0] or 0) * tick
        sounds = (
            stream.start_time * (stream.time_base or 0)
            for stream in container.streams.audio
            if stream.start_time is not None
        )
        earliest = min([start, *(time for time in sounds if start - time < LONGEST_PAUSE)])
        self.origin = Fraction(earliest if may_restart_its_clock(container) or earliest >= _LATE else 0)
        """The source's time at which the output begins."""
        shifts = [shift * tick - self.origin for shift in source.shifts]
        self._copiers = {
            one.place: _Copier(container.streams[one.place], one.encoder, output, shifts) for one in tracks
        }
        _copy_labels(main_stream(container), pictures)
        output.metadata.update({k: v for k, v in container.metadata.items() if k.lower() not in _OF_THE_CONTAINER})
        output.set_chapters([*self._chapters(container)])
        timed = [container.streams[place] for place in self._copiers if container.streams[place].type != "attachment"]
        self._packets = container.demux(timed) if timed else iter(())
        self._reached: Fraction | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def copy_until(self, seconds: Fraction | None) -> None:
        """With None, all the rest."""
        while seconds is None or self._reached is None or self._reached < seconds:
            if (packet := next(self._packets, None)) is None:
                break
            if packet.size:
                self._reached = self._copiers[packet.stream.index].add(packet)
        for copier in self._copiers.values() if seconds is None else ():
            copier.finish()

    def _chapters(self, container: InputContainer) -> Iterator[Any]:
        for chapter in container.chapters():
            origin = round(self.origin / (chapter["time_base"] or 1))
            if chapter["end"] >= origin:
                yield chapter | {"start": max(0, chapter["start"] - origin), "end": chapter["end"] - origin}


class _Copier:
    def __init__(self, source: Any, encoder: str | None, output: OutputContainer, shifts: list[Fraction]) -> None:
        self._source, self._output, self._encoder, self._shifts = source, output, encoder, shifts
        self._is_sound, self._next = source.type == "audio", Fraction(0)
        self._last: Fraction | None = None
        self._samples_end: Fraction | None = None
        self._stream: Any
        if encoder is None:
            self._stream = output.add_stream_from_template(source)
        elif self._is_sound:
            is_opus, channels = encoder == "libopus", source.layout.nb_channels
            layout = f"{channels}c" if is_opus or source.layout.name.endswith("channels") else source.layout.name
            self._stream = output.add_stream(encoder, 48_000 if is_opus else source.rate, layout=layout)
            if is_opus:
                self._stream.bit_rate = 96_000 * channels
            elif encoder == "flac":
                self._stream.format = "s16" if source.format.bits <= 16 else "s32"
        else:
            self._stream = output.add_stream(encoder)
            self._stream.time_base = self._stream.codec_context.time_base = Fraction(1, 1000)
            self._stream.codec_context.subtitle_header = _PLAIN_STYLE
        _copy_labels(source, self._stream)

    def add(self, packet: Any) -> Fraction:
        """Returns its time in the output."""
        tick, stated = packet.time_base, packet.dts if packet.pts is None else packet.pts
        # Where the clock restarts, a packet belongs to the part in which it follows the one before it.
        times = [self._next] if stated is None else [stated * tick + shift for shift in self._shifts]
        time = min(times, key=lambda time: abs(time - self._next))
        self._next = time + (packet.duration or 0) * tick
        if self._encoder is None:
            packet.pts = packet.dts = round(time / tick)
            self._write(packet)
        elif self._is_sound:
            self._encode(_decoded(packet), time)
        elif text := b"\n".join(part.dialogue for part in _decoded(packet)):
            plain = av.Packet(len(text).to_bytes(2) + text if self._encoder == "mov_text" else text)
            plain.pts = plain.dts = round(time / tick)
            plain.time_base, plain.duration = tick, packet.duration
            self._write(plain)
        return Fraction(time)

    def finish(self) -> None:
        if self._encoder and self._is_sound:
            self._encode(self._source.decode(None), self._next)
            for packet in self._stream.encode(None):
                self._write(packet)

    def _encode(self, frames: list[av.AudioFrame], time: Fraction) -> None:
        for frame in frames:
            # Coarse timestamps must not open gaps between samples that follow each other.
            if self._samples_end is not None and abs(time - self._samples_end) < _JITTER:
                time = self._samples_end
            frame.pts, frame.time_base = round(time * frame.rate), Fraction(1, frame.rate)
            time = self._next = self._samples_end = time + Fraction(frame.samples, frame.rate)
            for packet in self._stream.encode(frame):
                self._write(packet)

    def _write(self, packet: Any) -> None:
        """The sound of two joined parts may overlap, and no container takes a time that goes back."""
        time = packet.dts * packet.time_base
        if self._last is not None and time <= self._last and packet.size:
            if self._last - time > _LATE or (self._is_sound and len(self._shifts) > 1):
                return
            packet.pts = packet.dts = int(self._last / packet.time_base) + 1
        self._last, packet.stream = packet.dts * packet.time_base, self._stream
        self._output.mux(packet)


def _decoded(packet: Any) -> list[Any]:
    try:
        return list(packet.decode())
    except av.InvalidDataError:
        return []  # As a player does, with a packet that a cut has split.


def _encoders(stream: Any, suffix: str) -> list[str | None]:
    """To try in turn."""
    if stream.type == "attachment":
        return [None] * (suffix == ".mkv")
    if stream.type not in ("audio", "subtitle") or stream.codec_context is None:
        return []
    if stream.type == "subtitle":
        return [None, *[_TEXT_ENCODERS[suffix]] * stream.codec_context.codec.text_sub]
    if stream.format is None:
        return [None]
    is_float = stream.format.name.startswith(("flt", "dbl"))
    plain = "pcm_f32le" if is_float else "pcm_s16le" if stream.format.bits <= 16 else "pcm_s32le"
    return [None, *["flac"] * (not is_float and not stream.name.startswith("pcm_s32")), plain, "libopus"]


def _works(source: Path, track: Track, suffix: str) -> bool:
    """Whether the start of the track can be written, and then read again."""
    content = io.BytesIO()
    with open_video(source) as container:
        stream = container.streams[track.place]
        if stream.type == "attachment":
            return {"filename", "mimetype"} <= stream.metadata.keys()
        try:
            with av.open(content, "w", MUXERS[suffix]) as output:
                copier = _Copier(
                    stream, track.encoder, output, [-(stream.start_time or 0) * (stream.time_base or Fraction(0))]
                )
                output.start_encoding()
                packets = (
                    [*islice(filter(lambda packet: packet.size, container.demux(stream)), _TRIED_PACKETS)]
                    if stream.type == "audio"
                    else []
                )
                for packet in packets:
                    copier.add(packet)
                copier.finish()
            if not packets:
                return True
            with av.open(io.BytesIO(content.getvalue()), "r") as written:
                return any(_decoded(packet) for packet in written.demux(audio=0))
        except (av.FFmpegError, ValueError, IndexError):
            return False


def _copy_labels(source: Stream, copy: Stream) -> None:
    copy.metadata.update({key: source.metadata[key] for key in ("language", "title") if key in source.metadata})
    copy.disposition = source.disposition


def _name(stream: Stream) -> str:
    kind = {"audio": "sound", "subtitle": "subtitles", "video": "further video or cover picture"}.get(stream.type)
    if kind is None:
        return "attachments" if stream.type == "attachment" else "data tracks"
    if stream.codec_context is None:
        return f"{kind} of an unknown kind"
    return kind if stream.type == "video" else f"{stream.codec_context.codec.canonical_name} {kind}"
