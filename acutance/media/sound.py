"""Copying a video's sound tracks without decoding them."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer, OutputContainer

from acutance.errors import UserError


class Sound:
    """Copies in step with the pictures, so that nothing piles up. `note` is told of tracks that are left out."""

    def __init__(self, source: InputContainer, output: OutputContainer, path: Path, note: Callable[[str], None]):
        self._output, self._tracks = output, {}
        # A phone may add a track of spatial sound that FFmpeg does not know, beside an ordinary one.
        known = [track for track in source.streams.audio if track.codec_context is not None]
        for track in known:
            try:
                copy = self._tracks[track.index] = output.add_stream_from_template(track)
            except ValueError:
                raise UserError(
                    f"{path}: a {path.suffix} file cannot hold the input's {track.name} sound. Write a .mkv file."
                ) from None
            copy.metadata.update({key: track.metadata[key] for key in ("language", "title") if key in track.metadata})
            copy.disposition = track.disposition
        if len(known) < len(source.streams.audio):
            note(f"{path} is written without a sound track of an unknown kind.")
        if source.streams.subtitles:
            note(f"{path} is written without the input's subtitles.")
        self._packets = source.demux(known) if known else iter(())
        self._reached: Fraction | None = None

    def copy_until(self, seconds: Fraction | None) -> None:
        """With None, all the rest."""
        while seconds is None or self._reached is None or self._reached < seconds:
            if (packet := next(self._packets, None)) is None:
                return
            if packet.size:
                self._reached = (packet.dts or 0) * (packet.time_base or Fraction(0))
                packet.stream = self._tracks[packet.stream.index]
                self._output.mux(packet)
