"""Carrying out one job. Decoding, the network and encoding run side by side."""

import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

from acutance.engine.hardware import usable_cores
from acutance.errors import UserError
from acutance.inference.jobs import Job
from acutance.inference.stream import Restorer
from acutance.inference.threads import read_ahead, side_by_side, write_behind
from acutance.media.encoders import Encoding
from acutance.media.output_files import frames_after
from acutance.media.picture import Picture
from acutance.media.picture_writer import losses_in, require_writable, write_picture
from acutance.media.pictures import load_picture
from acutance.media.video_file import VideoFile
from acutance.media.video_writer import Sink, pictures_as_video, video_like

MAX_RESULT_PIXELS = 2_000_000_000
_UNFINISHED_FRAMES = ".partial-frames"


@dataclass(frozen=True)
class JobRunner:
    restorer: Restorer
    encoding: Encoding
    rate: Fraction
    """Of a video whose source has none."""
    compare: bool
    skip_existing: bool
    note: Callable[[str], None]
    on_frame: Callable[[bool], None]
    """Told whether the frame was written, or kept as it was."""
    on_bad_picture: Callable[[Path, UserError], None]
    """The job goes on unless this raises."""

    def run(self, job: Job) -> None:
        if self.skip_existing and all(map(Path.exists, job.outputs)):
            for _ in range(len(job.source)):
                self.on_frame(False)
        elif job.writes_video:
            self._to_video(job.source, job.outputs[0])
        elif isinstance(job.source, VideoFile) and job.fills_folder:
            with _together(job.outputs, self.skip_existing, self.note) as unfinished:
                self._to_pictures(job.source, unfinished)
        else:
            self._to_pictures(job.source, job.outputs)

    def _to_video(self, source: VideoFile | list[Path], path: Path) -> None:
        with ExitStack() as stack:
            frames = (picture for _, picture in self._readable(source, range(len(source))))
            add, first = None, None
            for original, result in self.restorer.restore(stack.enter_context(read_ahead(frames))):
                shown = self._shown(original, result)
                if add is None or first is None:
                    first, add = shown, stack.enter_context(self._video(source, path, shown))
                    submit = stack.enter_context(write_behind())
                    if shown.alpha is not None or shown.profile:
                        self.note(f"{path} is written without the pictures' alpha or colour profile.")
                elif shown.size != first.size:
                    raise UserError(f"{path} cannot be written, since its frames would differ in size.")
                submit(partial(add, shown.levels), shown.levels.nbytes)
                self.on_frame(True)

    def _video(self, source: VideoFile | list[Path], path: Path, first: Picture) -> AbstractContextManager[Sink]:
        if isinstance(source, VideoFile):
            return video_like(source, path, first.size, self.rate, self.encoding, self.note)
        return pictures_as_video(path, first, self.rate, self.encoding)

    def _to_pictures(self, source: VideoFile | list[Path], outputs: list[Path]) -> None:
        kept = [self.skip_existing and path.exists() for path in outputs]
        # A video model goes through the finished frames again, to reach the state that an unbroken run has.
        wanted = [index for index in range(len(outputs)) if self.restorer.takes_video or not kept[index]]
        for _ in range(len(outputs) - len(wanted)):
            self.on_frame(False)
        places: deque[int] = deque()
        told: set[str] = set()

        def pictures() -> Iterator[Picture]:
            for index, picture in self._readable(source, wanted, outputs):
                places.append(index)
                yield picture

        with read_ahead(pictures()) as decoded, write_behind(_coding_threads()) as submit:
            for original, result in self.restorer.restore(decoded):
                if not kept[index := places.popleft()]:
                    shown, path = self._shown(original, result), outputs[index]
                    if (lost := " or ".join(losses_in(path, shown))) and lost not in told:
                        told.add(lost)
                        self.note(f"{path.name} is written without its {lost}, as are others like it. PNG keeps all.")
                    submit(partial(write_picture, shown, path), shown.levels.nbytes)
                    del shown
                self.on_frame(not kept[index])
                del original, result  # a large picture's memory is free for the next

    def _readable(
        self, source: VideoFile | list[Path], wanted: Sequence[int], outputs: Sequence[Path] = ()
    ) -> Iterator[tuple[int, Picture]]:
        """`outputs` are the picture files that the frames must fit, if they go to any."""
        if isinstance(source, VideoFile):
            span, chosen = range(wanted[0], wanted[-1] + 1) if wanted else range(0), set(wanted)
            for index, levels in zip(span, source.read(span, deep=True), strict=True):
                if index in chosen:
                    picture = Picture(levels, png_chunks=source.colour.png_chunks())
                    yield index, self._checked(picture, source.path, outputs[index] if outputs else None)
            return
        # One thread decodes far fewer frames than a GPU restores. Photographs are too large to hold many.
        threads = _coding_threads() if self.restorer.takes_video else 1
        loadings = side_by_side(load_picture, (source[index] for index in wanted), threads)
        for index, loading in zip(wanted, loadings, strict=True):
            path = source[index]
            try:
                yield index, self._checked(loading.result(), path, outputs[index] if outputs else None)
            except UserError as error:
                self.on_bad_picture(path, error)

    def _checked(self, picture: Picture, name: Path, output: Path | None) -> Picture:
        self.restorer.require_fit(picture, name)
        scale = self.restorer.network.scale
        height, width = picture.size[0] * scale, picture.size[1] * scale * (2 if self.compare else 1)
        if height * width > MAX_RESULT_PIXELS:
            limit = f"{MAX_RESULT_PIXELS // 10**6:,} megapixels"
            raise UserError(f"{name} would become {width}x{height}, above the limit of {limit}. Cut it up.")
        if output is not None:
            require_writable(output, (height, width))
        for note in picture.notes:
            self.note(f"{name} {note}.")
        # A grey model writes grey, unless the picture's profile is one for RGB.
        is_grey = self.restorer.network.channels == 1 and not picture.profile
        return replace(picture, levels=picture.levels[..., :1]) if is_grey else picture

    def _shown(self, original: Picture, result: Picture) -> Picture:
        return original.beside(result) if self.compare else result


def _coding_threads() -> int:
    return min(12, usable_cores())


@contextmanager
def _together(outputs: list[Path], go_on: bool, note: Callable[[str], None]) -> Iterator[list[Path]]:
    """Hidden places for one video's frames, which take their names only once all are there.

    What an interruption leaves is used if the next run is to `go_on`.
    """
    hidden, replaces = outputs[0].parent / _UNFINISHED_FRAMES, not go_on and outputs[-1].exists()
    if not go_on:
        shutil.rmtree(hidden, ignore_errors=True)
    unfinished = [path if go_on and path.exists() else hidden / path.name for path in outputs]
    try:
        yield unfinished
    except UserError:
        if not go_on:
            shutil.rmtree(hidden, ignore_errors=True)
        raise
    for place, path in zip(unfinished, outputs, strict=True):
        place.replace(path)
    shutil.rmtree(hidden, ignore_errors=True)
    if replaces and (tail := frames_after(hidden.parent, len(outputs), outputs[0].suffix)):
        note(f"{tail[0]} to {tail[-1].name}, the end of a longer video, are removed.")
        for path in tail:
            path.unlink()
