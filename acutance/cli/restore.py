"""acutance restore MODEL INPUT OUTPUT"""

import hashlib
import json
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

import av
import torch

from acutance.cli.flag_checks import tiling_from
from acutance.cli.model import model_from
from acutance.console import Progress, counted, say, say_some
from acutance.engine.hardware import choose_device, keep_freed_memory
from acutance.engine.replicas import device_of
from acutance.errors import UserError, listed, memory_advice
from acutance.inference.jobs import Job, Plan, plan_jobs
from acutance.inference.restoring import JobRunner
from acutance.inference.stream import Restorer
from acutance.inference.tiler import Tiler
from acutance.inference.tiling import LESS_MEMORY
from acutance.media.claims import Claim, claim, digest_of
from acutance.media.encoders import Encoding
from acutance.media.raw_format import RawFormat
from acutance.media.video_file import USUAL_RATE, VideoFile, assumed_rate
from acutance.media.video_format import lost_in_images
from acutance.models.checkpoint_folder import chosen_file
from acutance.models.compiling import pays_back
from acutance.models.files import describe, model_file
from acutance.models.network import RestorationNetwork
from acutance.models.state_dicts import tensors_of

_SHAPE_THE_RESULT = (
    "radius",
    "pixel_range",
    "compare",
    "stills",
    "codec",
    "crf",
    "fps",
    "size",
    "pix_fmt",
    "matrix",
    "range",
)


def run(flags: Namespace) -> None:
    device = choose_device(flags.device)
    network, encoding = model_from(flags).to(device), Encoding(flags.codec, flags.crf)
    plan = plan_jobs(flags.input, flags.output, flags.format, RawFormat.from_flags(flags))
    _check_encoding(plan, encoding)
    settings = _settings(flags, network)
    with memory_advice(LESS_MEMORY), _claim_all(plan, flags, settings) as whole:
        model = model_file(chosen_file(flags.model, flags.checkpoint))
        plan.require_free([model], flags.overwrite, flags.skip_existing, whole)
        bad = _carry_out(plan, flags, _restorer(plan, flags, network), settings, whole)
    if bad:
        raise UserError(f"{counted(len(bad), 'file')} could not be restored, as said above:{listed([*map(str, bad)])}")


def _settings(flags: Namespace, network: RestorationNetwork) -> dict[str, object]:
    """What tells one job from another. Device, precision and tiles may change on the way, as errors advise."""
    digest = hashlib.sha256(json.dumps(describe(network), sort_keys=True, default=str).encode())
    for value in tensors_of(network).values():
        if isinstance(value, torch.Tensor):
            digest.update(value.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    chosen = {f"--{name.replace('_', '-')}": getattr(flags, name) for name in _SHAPE_THE_RESULT}
    chosen |= {"--no-scene-cuts": not flags.scene_cuts, "--format": flags.format or "png"}
    chosen |= {"--self-ensemble": True} if flags.self_ensemble else {}
    return {"model": digest.hexdigest(), **chosen, "release of FFmpeg": av.ffmpeg_version_info}


def _claim_all(plan: Plan, flags: Namespace, settings: dict[str, object]) -> AbstractContextManager[Claim]:
    if plan.is_folder_to_folder:
        return claim(Path(flags.output), {"input": flags.input.resolve(), **settings}, flags.overwrite, is_folder=True)
    return _claim_one(plan.jobs[0], flags, settings)


def _claim_one(job: Job, flags: Namespace, settings: dict[str, object]) -> AbstractContextManager[Claim]:
    output = job.outputs[0].parent if job.writes_frames else job.outputs[0]
    return claim(output, {"input": digest_of(job.inputs), **settings}, flags.overwrite, job.writes_frames)


def _restorer(plan: Plan, flags: Namespace, network: RestorationNetwork) -> Restorer:
    keep_freed_memory()
    tiler = Tiler(network, flags.precision, tiling_from(flags), say, self_ensemble=flags.self_ensemble)
    _say_assumptions(plan, flags)
    wanted = pays_back(network, sum(job.pixels() for job in plan.jobs)) if flags.compile is None else flags.compile
    if wanted and tiler.compile(required=bool(flags.compile)):
        say("The network is compiled, which can make the first frame take a minute (--no-compile)")
    if network.needs_motion and (flags.stills or all(len(job.source) == 1 for job in plan.jobs)):
        say("Note: this model finds blur from the motion between frames, so it hardly changes a single image.")
    return Restorer(tiler, scene_cuts=flags.scene_cuts, stills=flags.stills)


def _carry_out(
    plan: Plan, flags: Namespace, restorer: Restorer, settings: dict[str, object], whole: Claim
) -> list[Path]:
    """Returns the files that were skipped."""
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

    def is_there(job: Job) -> bool:
        is_done = plan.is_folder_to_folder and job.writes_video and whole.has_written(job.outputs[0], job.inputs[0])
        return is_done or (flags.skip_existing and all(map(Path.exists, job.outputs)))

    encoding, rate, began = Encoding(flags.codec, flags.crf), flags.fps or USUAL_RATE, time.perf_counter()
    runner = JobRunner(restorer, encoding, rate, flags.compare, flags.skip_existing, say, count, skip)
    for path, error in plan.refused.items():
        skip(path, error)
    for job in plan.jobs:
        try:
            say_some([] if is_there(job) else _losses(job, runner), most=20)
        except UserError as error:
            skip(job.inputs[0], error)
    with closing(Progress("restoring", sum(len(job.source) for job in plan.jobs), "frame")) as progress:
        for job in (job for job in plan.jobs if not job.writes_video or job.inputs[0] not in bad):
            before, is_apart = frames[True], plan.is_folder_to_folder and job.writes_video
            try:
                if is_there(job):
                    runner.keep(job)
                    continue
                with _claim_one(job, flags, settings) if is_apart else nullcontext(whole) as work:
                    runner.run(job, work)
                whole.note_work()
            except UserError as error:
                if not isinstance(job.source, VideoFile):
                    raise
                frames[True] = before
                skip(job.source.path, error)

    if frames[True]:
        where = f"on {device_of(restorer.network)} in {' and '.join(sorted(restorer.precisions_used))}"
        say(f"Wrote {flags.output}: {counted(frames[True], 'frame')} in {time.perf_counter() - began:.1f} s, {where}")
    if restorer.restarts:
        hint = ". For separate photographs, add --stills" * any(isinstance(job.source, list) for job in plan.jobs)
        say(f"The state started afresh at {counted(restorer.restarts, 'new scene')}{hint}")
    if frames[False]:
        say(f"Kept {counted(frames[False], 'frame')} that {flags.output} already had")
    return bad


def _losses(job: Job, runner: JobRunner) -> Sequence[str]:
    if job.writes_video:
        return runner.format_for(job).notes
    lost = lost_in_images(job.source) if isinstance(job.source, VideoFile) else []
    return [f"Images cannot hold the {', '.join(lost)} of {job.inputs[0]}."] * bool(lost)


def _check_encoding(plan: Plan, encoding: Encoding) -> None:
    videos = [job.outputs[0] for job in plan.jobs if job.writes_video]
    if encoding != Encoding() and not videos and not plan.refused:
        raise UserError("--codec and --crf are for a video file, and only images would be written. Leave them out.")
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
