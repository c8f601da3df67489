"""`restore` with Y4M on standard input, on standard output, or on both."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

from acutance.console import Progress, Report, say, say_some
from acutance.engine.hardware import device_of
from acutance.errors import UserError
from acutance.inference.estimate import Estimate
from acutance.inference.jobs import video_to_restore
from acutance.inference.model import ModelSource, chain_of
from acutance.inference.outcome import Outcome
from acutance.inference.pipeline import encoding_of, pipeline_of, post_processing_of, tiler_of
from acutance.inference.stream import Restorer
from acutance.media.images.decoded_image import DecodedImage
from acutance.media.outputs.output_files import Inputs, require_free
from acutance.media.outputs.output_lock import lock_output
from acutance.media.pixels import to_grey
from acutance.media.videos.encoders import COMPRESSED_SUFFIXES, UNCOMPRESSED_SUFFIXES
from acutance.media.videos.raw_video import RAW_SUFFIXES
from acutance.media.videos.video_file import VideoFile, require_frame_size
from acutance.media.videos.video_format import VideoFormat, format_like
from acutance.media.videos.video_reader import VIDEO_SUFFIXES
from acutance.media.videos.video_writer import VideoWriter
from acutance.media.videos.y4m_pipe import Y4mInput, write_y4m
from acutance.options.inference import RestoreOptions
from acutance.threads import write_behind

PIPE = "-"
_Add = Callable[[int, DecodedImage], None]
# Standard output holds what a file of this name would.
_AS_RAW = Path("-.yuv")


def restore_piped(models: Sequence[ModelSource], source: str, destination: str, options: RestoreOptions) -> Report:
    output, stated = _AS_RAW if destination == PIPE else Path(destination), options.raw_format
    descriptor = sys.stdout.fileno() if destination == PIPE else None
    with ExitStack() as stack:
        # What a user's network prints must not land among the frames.
        stack.enter_context(redirect_stdout(sys.stderr))
        networks = chain_of(models, options)
        piped = stack.enter_context(closing(Y4mInput(sys.stdin.buffer, stated))) if source == PIPE else None
        if piped:
            piped.deinterlace(options.deinterlace)
        video = piped.video if piped else video_to_restore(Path(source), options)
        post_processing = (
            post_processing_of(math.prod(one.scale for one in networks), options).for_source(video).for_video()
        )
        height, width = size = post_processing.shown_size(video.size)
        require_frame_size(width, height, "The result")
        pipeline = pipeline_of((tiler_of(one, options) for one in networks), options)
        wanted = format_like(video, output, size, pipeline.rate, pipeline.encoding, piped.traits if piped else None)
        wanted = post_processing.shaped(wanted)
        if descriptor is None:
            say_some([*video.notes(), *wanted.notes], most=20)
        elif piped:
            say_some([f"{video.path} {video.deinterlacing}."] if video.deinterlacing else [])
        else:
            say_some([*video.notes(), *(f"The output{note.removeprefix(str(output))}" for note in wanted.notes)], 20)
        restorer, began, estimate = pipeline.restorer, time.perf_counter(), Estimate()
        images = _images(piped.images() if piped else video.images(), video, restorer)
        progress = Progress("restoring", len(video) or None, "frame", callback=options.progress)
        writing = _video_file(wanted, options.overwrite) if descriptor is None else write_y4m(descriptor, wanted)
        try:
            # No thread reads ahead: one that waits on a silent pipe could not be stopped.
            with closing(progress), writing as add, write_behind() as submit:
                for index, (original, result) in enumerate(restorer.restore(images)):
                    shown = post_processing(original, result)
                    submit(partial(add, index, shown), shown.pixels.nbytes)
                    progress.advance()
                    estimate.say_once(restorer, (len(video) - index) * math.prod(video.size))
        except BrokenPipeError:
            say("Stopped, since standard output was closed.")
            return Report({"output": "standard output", "frames": progress.done})
        precisions = {one for tiler in restorer.tilers for one in tiler.precisions_used}
        outcome = Outcome(str(device_of(networks[0])), precisions, progress.done, restarts=restorer.restarts)
        outcome.seconds = time.perf_counter() - began
        report = outcome.report(destination if descriptor is None else "standard output")
        if piped:
            piped.require_whole()
        return report


def require_fit_for_pipe(inputs: Sequence[str], output: str, options: RestoreOptions) -> None:
    source = inputs[0]
    if len(inputs) > 1 or (options.nproc or 1) > 1:
        raise UserError("A pipe holds one video, for one process. Name one input, and leave out --nproc.")
    if options.changed("skip_existing", "format", "report"):
        raise UserError(
            "--report, --skip-existing and --format are for files, and - is a pipe. For a folder, write ./-"
        )
    if source == PIPE and options.changed("start", "duration"):
        raise UserError("--start and --duration are for a file. Give FFmpeg's -ss and -t to the command that reads it.")
    if source == PIPE and sys.stdin.isatty():
        raise UserError("Standard input is a terminal. Pipe a video in, from: ffmpeg -i VIDEO -f yuv4mpegpipe -")
    if source != PIPE and Path(source).suffix.lower() not in (*VIDEO_SUFFIXES, *RAW_SUFFIXES):
        raise UserError(f"Only a video file can go to standard output, and {source} is none. Name an output.")
    if output == PIPE:
        if sys.stdout.isatty():
            raise UserError("Standard output is a terminal. Pipe it on: acutance ... | ffmpeg -i - VIDEO")
        if options.changed("codec", "crf"):
            raise UserError("Standard output is uncompressed Y4M. Leave out --codec and --crf.")
        return
    if Path(output).suffix.lower() not in (*COMPRESSED_SUFFIXES, *UNCOMPRESSED_SUFFIXES):
        raise UserError(f"Standard input can go to a video file or to -, and {output} is neither.")
    encoding_of(options).require_fit(Path(output))
    require_free([Path(output)], Inputs([Path("/dev/stdin")]), options.overwrite)


def _images(images: Iterable[DecodedImage], video: VideoFile, restorer: Restorer) -> Iterator[DecodedImage]:
    for image in images:
        restorer.require_fit(image, video.path)
        yield replace(image, pixels=to_grey(image.pixels)) if restorer.takes_grey else image


@contextmanager
def _video_file(wanted: VideoFormat, overwrite: bool) -> Iterator[_Add]:
    """A pipe cannot be read again, so no later try goes on with this one."""
    with lock_output(wanted.path, {"input": "standard input"}, overwrite) as work:
        work.start_afresh()
        try:
            writer = VideoWriter(wanted, work)
            yield writer.add
            writer.finish()
        except BaseException:
            work.give_up()
            raise
