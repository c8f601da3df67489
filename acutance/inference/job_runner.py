"""Carrying out one job. Decoding, the network and encoding run side by side."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Self

import numpy as np

from acutance.engine.hardware import coding_threads, device_of
from acutance.engine.heap import trim_heap
from acutance.errors import UserError
from acutance.inference.jobs import Job
from acutance.inference.pipeline import Pipeline
from acutance.inference.post_processing import PostProcessing
from acutance.inference.savepoints import Savepoint, Savepoints
from acutance.inference.sharing import context_for
from acutance.inference.stream import Restorer, context_of
from acutance.media.images.decoded_image import DecodedImage
from acutance.media.images.image_reader import load_image, load_pages, read_image
from acutance.media.images.image_writer import require_writable, write_image, write_pages
from acutance.media.outputs.frame_folder import FrameFolder
from acutance.media.outputs.output_files import frames_after
from acutance.media.outputs.output_lock import OutputLock
from acutance.media.pixels import to_bytes, to_grey, to_rgb
from acutance.media.videos.video_file import VideoFile
from acutance.media.videos.video_format import VideoFormat, format_like, format_of_images, lost_in_images
from acutance.media.videos.video_writer import VideoWriter, join_spans
from acutance.threads import read_ahead, side_by_side, write_behind

MAX_RESULT_PIXELS, _LARGE_FRAME = 2_000_000_000, 1_500_000
_MOST_DIFFERENCE = 1.5
"""In pixel values, on average, between two results of one job. It leaves room for another precision, and for JPEG."""


@dataclass(frozen=True)
class JobRunner:
    pipeline: Pipeline
    skip_existing: bool
    note: Callable[[str], None]
    on_frame: Callable[[bool], None]
    """Told whether the frame was written, or kept as it was."""
    on_bad_image: Callable[[Path, UserError], None]
    """The job goes on unless this raises."""
    on_restarts: Callable[[int], None]
    """Told how many new scenes have begun."""
    _formats: dict[Path, VideoFormat] = field(default_factory=dict)

    @property
    def restorer(self) -> Restorer:
        return self.pipeline.restorer

    @property
    def _is_on_cpu(self) -> bool:
        return any(device_of(tiler.network).type == "cpu" for tiler in self.restorer.tilers)

    def for_stills(self) -> Self:
        return replace(self, pipeline=replace(self.pipeline, restorer=self.restorer.for_stills()))

    def losses_of(self, job: Job) -> Sequence[str]:
        """What the output of a video will lack."""
        if job.writes_video:
            return self._format_for(job).notes
        lost = lost_in_images(job.source) if isinstance(job.source, VideoFile) else []
        return [f"Images cannot hold the {', '.join(lost)} of {job.inputs[0]}."] if lost else []

    def keep(self, job: Job) -> None:
        for _ in range(job.frames):
            self.on_frame(False)

    def run(self, job: Job, lock: OutputLock) -> None:
        """A part of a video is left for `finish`."""
        if job.writes_video:
            self._to_video(job, lock)
        elif job.writes_frames:
            self._to_frames(job, lock)
        elif job.has_pages:
            self._to_pages(job, lock)
        else:
            self._to_images(job, lock)
        if job.part is None:
            self.finish(job, lock, [job.span])

    def finish(self, job: Job, lock: OutputLock, spans: Sequence[range]) -> None:
        """Gives a video's file or its frames their names, once all its `spans` are restored."""
        outputs = job.outputs
        if job.writes_video:
            join_spans(self._format_for(job), lock, spans)
        elif job.writes_frames:
            replaces = not self.skip_existing and outputs[-1].exists()
            if replaces and (tail := frames_after(outputs[0].parent, len(outputs), outputs[0].suffix)):
                self.note(f"{tail[0]} to {tail[-1].name}, the end of a longer video, are removed.")
                for path in reversed(tail):
                    path.unlink()
            FrameFolder(outputs, lock).finish(keep_existing=self.skip_existing)

    def _format_for(self, job: Job) -> VideoFormat:
        """Of the video file that `job` writes."""
        source, path, known, rate = job.source, job.outputs[0], self._formats, self.pipeline.rate
        shown, encoding = self._post_processing_of(job).shown_size, self.pipeline.encoding
        if path not in known and isinstance(source, VideoFile):
            known[path] = self.pipeline.post_processing.shaped(
                format_like(source, path, shown(source.size), rate, encoding)
            )
        elif path not in known:
            first = load_image(job.inputs[0])
            known[path] = format_of_images(path, first, shown(first.size), rate, encoding)
        return known[path]

    def _to_video(self, job: Job, lock: OutputLock) -> None:
        writer = VideoWriter(self._format_for(job), lock, job.span.start)

        def add(index: int, shown: DecodedImage) -> None:
            writer.add(index, shown)
            # Or this thread would keep what it needs for a frame while the network needs most.
            if self._is_on_cpu and math.prod(shown.size) > _LARGE_FRAME:
                trim_heap()

        self._restore(job, lock, range(writer.done, job.span.stop), add)
        writer.close()

    def _to_frames(self, job: Job, lock: OutputLock) -> None:
        frames, outputs = FrameFolder(job.outputs, lock, job.span), job.outputs

        def add(index: int, shown: DecodedImage) -> None:
            if self.skip_existing and outputs[index].exists():
                _require_same(outputs[index], shown)
            frames.add(index, shown)

        self._restore(job, lock, range(frames.done, job.span.stop), add)

    def _to_images(self, job: Job, lock: OutputLock) -> None:
        def add(index: int, shown: DecodedImage) -> None:
            with lock.results.writing(job.outputs[index], sync=False) as partial:
                write_image(shown, partial)

        def is_kept(path: Path) -> bool:
            return (self.skip_existing and path.exists()) or lock.results.is_current(path)

        self._restore(job, lock, [index for index in job.span if not is_kept(job.outputs[index])], add)

    def _to_pages(self, job: Job, lock: OutputLock) -> None:
        """One at a time, since a scanned book does not fit in memory."""
        [source], [output] = job.inputs, job.outputs
        if lock.results.is_current(output):
            self.keep(job)
            return
        pages = (self._checked(page, source, output) for page in load_pages(source))
        try:
            with lock.results.writing(output, sync=False) as partial:
                write_pages(starmap(self.pipeline.post_processing, self.restorer.for_stills().restore(pages)), partial)
        except UserError as error:
            self.on_bad_image(source, error)
            return
        for _ in range(job.frames):
            self.on_frame(True)

    def _restore(
        self, job: Job, lock: OutputLock, lacking: Sequence[int], add: Callable[[int, DecodedImage], None]
    ) -> None:
        """Hands the result of each frame that is `lacking` to `add`, in another thread."""
        restorer, outputs, span = self.restorer, () if job.writes_video else job.outputs, job.span
        savepoints, point, read, wanted = Savepoints(lock.folder, _name_of(job, lock)), None, lacking, set(lacking)
        if restorer.takes_video and lacking:
            # A video model goes through finished frames again, to reach the state that an unbroken run has.
            point = savepoints.newest(lacking[0], device_of(restorer.tilers[0].network))
            before, beyond = context_for(restorer)
            read = range(
                point.begin if point else max(0, span.start - before), min(span.stop + beyond, len(job.source))
            )
        for _ in range(len(span) - len(lacking)):
            self.on_frame(False)
        ahead, behind = deque[int](), list[int]()
        after = point.positions if point else ()

        def images() -> Iterator[DecodedImage]:
            for number, (index, image) in enumerate(self._readable(job.source, read, outputs)):
                (behind if number < context_of(after) else ahead).append(index)
                yield image

        threads, restarts = 1 if job.writes_video else coding_threads(), restorer.restarts
        burst = max((tiler.chunking.step for tiler in restorer.tilers), default=1)
        with read_ahead(images()) as decoded, write_behind(threads, burst) as submit:
            for original, result in restorer.restore(decoded, after):
                behind.append(index := ahead.popleft())
                if index in span:
                    self.on_restarts(restorer.restarts - restarts)
                restarts = restorer.restarts
                if index in wanted:
                    shown = self._post_processing_of(job)(original, result)
                    submit(partial(add, index, shown), shown.pixels.nbytes)
                    self.on_frame(True)
                    del shown
                if (positions := restorer.positions) and index + 1 < span.stop and savepoints.is_due():
                    submit(savepoints.take(index + 1, Savepoint(positions, behind[-context_of(positions)])), 0)
                del original, result  # a large image's memory is free for the next

    def _post_processing_of(self, job: Job) -> PostProcessing:
        post_processing = self.pipeline.post_processing.for_source(job.source)
        return post_processing.for_video() if job.writes_video else post_processing

    def _readable(
        self, source: VideoFile | list[Path], wanted: Sequence[int], outputs: Sequence[Path] = ()
    ) -> Iterator[tuple[int, DecodedImage]]:
        """`outputs` are the image files that the frames must fit, if they go to any."""
        if isinstance(source, VideoFile):
            span, chosen = range(wanted[0], wanted[-1] + 1) if wanted else range(0), set(wanted)
            frames = source.images(span, self._decoding_threads(math.prod(source.size)), unclipped=not outputs)
            for index, image in zip(span, frames, strict=True):
                if index in chosen:
                    yield index, self._checked(image, source.path, outputs[index] if outputs else None)
            return
        # One thread decodes far fewer frames than a GPU restores. Photographs are too large to hold many.
        threads = coding_threads() if self.restorer.takes_video else 1
        loadings = side_by_side(load_image, (source[index] for index in wanted), threads)
        for index, loading in zip(wanted, loadings, strict=True):
            path = source[index]
            try:
                yield index, self._checked(loading.result(), path, outputs[index] if outputs else None)
            except UserError as error:
                self.on_bad_image(path, error)

    def _decoding_threads(self, pixels: int) -> int:
        """Each holds frames of its own, and a network on the same cores waits for no more than one in four."""
        return max(1, coding_threads(pixels) // (4 if self._is_on_cpu else 1))

    def _checked(self, image: DecodedImage, name: Path, output: Path | None) -> DecodedImage:
        self.restorer.require_fit(image, name)
        shown = self.pipeline.post_processing.shown_size(image.size)
        for height, width in (shown, PostProcessing(self.restorer.scale).shown_size(image.size)):
            if height * width > MAX_RESULT_PIXELS:
                limit = f"{MAX_RESULT_PIXELS // 10**6:,} megapixels"
                raise UserError(f"{name} would become {width}x{height}, above the limit of {limit}. Cut it up.")
        if output is not None:
            require_writable(output, shown)
        # A grey model writes grey, unless the image's profile is one for RGB.
        is_grey = self.restorer.takes_grey and not image.profile
        return replace(image, pixels=to_grey(image.pixels)) if is_grey else image


def _name_of(job: Job, lock: OutputLock) -> str:
    """For its savepoints. The folders of one command share a lock, and their images may change between two tries."""
    if isinstance(job.source, VideoFile) or job.writes_video or len(job.source) == 1:
        name = "video"
    else:
        name = lock.results.made_from(job.outputs[0])
    return f"{job.span.start}.{name}" if job.span.start else name


def _require_same(existing: Path, result: DecodedImage) -> None:
    old, new = read_image(existing), to_rgb(to_bytes(result.pixels))
    if old.shape != new.shape or np.abs(old.astype(np.int16) - new).mean() > _MOST_DIFFERENCE:
        raise UserError(
            f"{existing} was made from another video or model, and --skip-existing would mix the two. Use --overwrite, "
            "or choose another output."
        )
