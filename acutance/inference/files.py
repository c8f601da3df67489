"""`restore` from files to files, on any number of processes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

import av

from acutance.console import Report, counted, say, say_some
from acutance.engine.distributed.cluster import rank_info
from acutance.errors import UserError, listed
from acutance.files import require_writable_place
from acutance.inference.before_and_after import write_report
from acutance.inference.choices import report_of
from acutance.inference.earlier_results import expect_results, remove_outdated
from acutance.inference.enhance import Enhancer, bundled
from acutance.inference.jobs import Job, Plan, plan_jobs
from acutance.inference.model import ModelSource, chain_of, file_of
from acutance.inference.notes import say_assumptions
from acutance.inference.pipeline import encoding_of
from acutance.inference.series import split_into_videos
from acutance.inference.share import Work, lock_one
from acutance.inference.sharing import shares_of
from acutance.inference.stream import Restorer
from acutance.inference.tiler import Tiler
from acutance.media.outputs.output_files import Inputs, require_free
from acutance.media.outputs.output_lock import OutputLock, lock_output
from acutance.models.keys import network_key
from acutance.models.named import means_enhance
from acutance.models.network import RestorationNetwork
from acutance.options.inference import RestoreOptions
from acutance.options.readers import Size

_RECORDED = ("radius", "pixel_range", "compare", "stills", "codec", "crf", "fps", "size", "pix_fmt", "matrix", "range")
_RECORDED_IF_GIVEN = ("self_ensemble", "scale", "fit", "start", "duration", "strip_metadata")


def restore_files(models: Sequence[ModelSource], inputs: Sequence[str], output: str, options: RestoreOptions) -> Report:
    enhancer = Enhancer(options) if means_enhance(models[0]) else None
    named = [] if enhancer else models
    chain, plan = chain_of(named, options), plan_of(inputs, output, options)
    networks = {str(place): network for place, network in enumerate(chain)}
    plan.jobs = [replace(job, models=(*networks,)) for job in _by_kind(plan.jobs, chain, options)]
    if enhancer and options.dry_run:
        say_assumptions(plan, (), options)
        enhancer.chosen(plan.jobs)
        if enhancer.unreadable and not plan.is_folder_to_folder:
            raise enhancer.unreadable[0]
        say_some([f"Skipped: {error}" for error in (*plan.refused.values(), *enhancer.unreadable)], most=20)
        return report_of(enhancer.choices, inputs, output, options)
    if options.report and options.skip_existing and options.report.exists():
        say(f"{options.report} is kept as it is.")
        options = replace(options, report=None)
    if options.report:
        if Path(output).suffix.lower() == ".yuv":
            raise UserError(f"--report reads {output} back, and raw YUV does not say its size. Write a .y4m file.")
        require_writable_place(options.report)
        require_free([options.report], Inputs(path for job in plan.jobs for path in job.inputs), options.overwrite)
    settings = _settings(chain, options) | ({"model": enhancer.key()} if enhancer else {})
    names, choices = {str(place): str(model) for place, model in enumerate(named)}, Report({})
    with _lock_all(plan, Path(output), settings, options.overwrite) as whole:
        files = [file_of(model, None if place else options.checkpoint) for place, model in enumerate(named)]
        plan.require_free(files, options.overwrite, options.skip_existing, whole)
        if plan.is_folder_to_folder:
            expect_results(plan, whole.results)
        if plan.is_folder_to_folder and whole.goes_on:
            remove_outdated(plan, Path(output), whole.results, options.overwrite or options.skip_existing)
        say_assumptions(plan, chain, options)
        if enhancer:
            plan.jobs = enhancer.chosen(plan.jobs, partial(_is_done, plan, whole, options))
            names = {name: name for job in plan.jobs for name in job.models}
            networks, choices = (
                {name: bundled(name) for name in names},
                report_of(enhancer.choices, inputs, output, options),
            )
            say_some(choices.lines, most=20)
        shares = _shares(plan, options.nproc or 1, whole)
        work = Work(plan, shares, networks, settings, whole)
        outcome = work.done(options)
    report = outcome.report(output)
    if options.report:
        write_report(options.report, output, plan.jobs, names)
    if skipped := [str(path) for path in outcome.skipped]:
        raise UserError(f"{counted(len(skipped), 'file')} could not be restored, as said above:{listed(skipped)}")
    return Report(report.values | choices.values)


def plan_of(inputs: Sequence[str], output: str, options: RestoreOptions) -> Plan:
    plan = plan_jobs([*map(Path, inputs)], output, options)
    videos = [job.outputs[0] for job in plan.jobs if job.writes_video]
    if options.changed("codec", "crf") and not videos and not plan.refused:
        raise UserError("--codec and --crf are for a video file, and only images would be written. Leave them out.")
    for path in videos:
        encoding_of(options).require_fit(path)
    return plan


def _is_done(plan: Plan, whole: OutputLock, options: RestoreOptions, job: Job) -> bool:
    is_current = plan.is_folder_to_folder and all(map(whole.results.is_current, job.outputs))
    return is_current or (options.skip_existing and all(map(Path.exists, job.outputs)))


def _by_kind(jobs: list[Job], chain: Sequence[RestorationNetwork], options: RestoreOptions) -> list[Job]:
    """Each as a video or as stills. Whoever asks for no scene cuts means one video. `enhance` has no chain yet."""
    if options.stills or (chain and not Restorer(*(Tiler(one, "fp32", options, say) for one in chain)).takes_video):
        return [replace(job, stills=True) for job in jobs]
    return [part for job in jobs for part in split_into_videos(job)] if options.scene_cuts else jobs


def _shares(plan: Plan, nproc: int, lock: OutputLock) -> list[list[Job]]:
    if nproc > 1:
        from acutance.engine.distributed.launch import count_processes  # Ignite is slow to import

        if rank_info() is not None:
            raise UserError("restore --nproc starts its own processes. Run it without torchrun or srun.")
        count_processes(nproc)
    if len(shares := shares_of(plan, nproc, lock)) < nproc:
        why = "A video that was begun keeps its parts" if lock.goes_on else "A short video or an image is not split"
        say(f"Note: there is work for only {len(shares)} of {nproc} processes. {why}.")
    return shares


def _settings(chain: Sequence[RestorationNetwork], options: RestoreOptions) -> dict[str, object]:
    """What tells one job from another in `job.json`. Device, precision and tiles may change, as errors advise."""
    names = [*_RECORDED, *(name for name in _RECORDED_IF_GIVEN if getattr(options, name))]
    names += [name for name in ("strength", "deinterlace") if options.changed(name)]
    if any(one.chunking(options.chunk) != one.chunking() for one in chain) if chain else options.chunk is not None:
        names.append("chunk")
    chosen = {options.declared()[name].flag: getattr(options, name) for name in names}
    return {
        "model": " ".join(map(network_key, chain)),
        **{flag: value.shape if isinstance(value, Size) else value for flag, value in chosen.items()},
        "--no-scene-cuts": not options.scene_cuts,
        "--format": options.format or "png",
        "release of FFmpeg": av.ffmpeg_version_info,
    }


def _lock_all(
    plan: Plan, output: Path, settings: dict[str, object], overwrite: bool
) -> AbstractContextManager[OutputLock]:
    if plan.is_folder_to_folder:
        return lock_output(output, settings, overwrite, is_folder=True)
    return lock_one(plan.jobs[0], settings, overwrite)
