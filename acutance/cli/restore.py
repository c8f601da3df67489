"""acutance restore MODEL INPUT OUTPUT"""

import time
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

from acutance.cli.flag_checks import tiling_from
from acutance.cli.model import model_from
from acutance.compiling import pays_back
from acutance.console import Progress, counted, say, say_some
from acutance.engine.hardware import choose_device, keep_freed_memory
from acutance.errors import UserError, listed
from acutance.inference.jobs import Plan, plan_jobs
from acutance.inference.restoring import JobRunner
from acutance.inference.stream import Restorer
from acutance.inference.tiler import Tiler
from acutance.media.encoders import Encoding
from acutance.media.raw_format import RawFormat
from acutance.media.video_file import USUAL_RATE, VideoFile, assumed_rate
from acutance.networks import MTU


def run(flags: Namespace) -> None:
    device = choose_device(flags.device)
    network, encoding = model_from(flags).to(device), Encoding(flags.codec, flags.crf)
    may_exist = flags.overwrite or flags.skip_existing
    plan = plan_jobs(flags.input, flags.output, f".{flags.format}", RawFormat.from_flags(flags), may_exist)
    _check_encoding(plan, encoding)
    keep_freed_memory()
    tiler = Tiler(network, flags.precision, tiling_from(flags), say)
    _say_assumptions(plan, flags)
    wanted = pays_back(network, sum(job.pixels() for job in plan.jobs)) if flags.compile is None else flags.compile
    if wanted and tiler.compile(required=bool(flags.compile)):
        say("The network is compiled, which can make the first frame take a minute (--no-compile)")
    restorer = Restorer(tiler, scene_cuts=flags.scene_cuts, stills=flags.stills)

    if isinstance(network, MTU) and network.align and (flags.stills or all(len(job.source) == 1 for job in plan.jobs)):
        say("Note: this model finds blur from the motion between frames, so it hardly changes a single image.")

    bad: list[Path] = []
    frames: Counter[bool] = Counter()

    def skip(path: Path, error: UserError) -> None:
        if not plan.is_folder_to_folder:
            raise error
        say(f"Skipped: {error}")
        bad.append(path)

    def count(is_written: bool) -> None:
        frames[is_written] += 1
        progress.advance()

    for path, error in plan.refused.items():
        skip(path, error)
    rate, began = flags.fps or USUAL_RATE, time.perf_counter()
    runner = JobRunner(restorer, encoding, rate, flags.compare, flags.skip_existing, say, count, skip)
    with closing(Progress("restoring", sum(len(job.source) for job in plan.jobs), "frame")) as progress:
        for job in plan.jobs:
            before = frames[True]
            try:
                runner.run(job)
            except UserError as error:
                if not isinstance(job.source, VideoFile):
                    raise
                frames[True] = before
                skip(job.source.path, error)

    if frames[True]:
        where = f"on {device} in {' and '.join(sorted(tiler.precisions_used))}"
        say(f"Wrote {flags.output}: {counted(frames[True], 'frame')} in {time.perf_counter() - began:.1f} s, {where}")
    if restorer.restarts:
        hint = ". For separate photographs, add --stills" * any(isinstance(job.source, list) for job in plan.jobs)
        say(f"The state started afresh at {counted(restorer.restarts, 'new scene')}{hint}")
    if frames[False]:
        say(f"Kept {counted(frames[False], 'frame')} that {flags.output} already had")
    if bad:
        raise UserError(f"{counted(len(bad), 'file')} could not be restored, as said above:{listed([*map(str, bad)])}")


def _check_encoding(plan: Plan, encoding: Encoding) -> None:
    videos = [job.outputs[0] for job in plan.jobs if job.writes_video]
    if encoding != Encoding() and not videos and not plan.refused:
        raise UserError("--codec and --crf are for a video file, and only pictures would be written. Leave them out.")
    for path in videos:
        encoding.require_fit(path)


def _say_assumptions(plan: Plan, flags: Namespace) -> None:
    if others := plan.passed_over:
        names = ", ".join(path.name for path in others[:3]) + ", ..." * (len(others) > 3)
        say(f"Passed over {counted(len(others), 'file')} of another kind, or with a copy of the same name: {names}")
    videos = [(job.source, job.writes_video) for job in plan.jobs if isinstance(job.source, VideoFile)]
    say_some([note for video, _ in videos for note in video.notes()])
    if flags.fps:
        say_some([f"{video.path} keeps its own timing. --fps is not used." for video, _ in videos if not video.is_raw])
    else:
        say_some([assumed_rate(video.path) for video, is_timed in videos if is_timed and not video.rate])
