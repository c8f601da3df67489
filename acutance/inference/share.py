"""The jobs of one process of `restore`."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch.distributed as dist

from acutance.console import Progress, is_first_process, part_of, say
from acutance.content import content_key
from acutance.engine.hardware import local_device
from acutance.errors import UserError
from acutance.inference.estimate import Estimate
from acutance.inference.job_runner import JobRunner
from acutance.inference.jobs import Job, Plan
from acutance.inference.outcome import Outcome
from acutance.inference.pipeline import pipeline_of, tiler_of
from acutance.inference.processes import on_processes
from acutance.inference.stream import Restorer
from acutance.media.outputs.output_lock import OutputLock, lock_output
from acutance.media.videos.video_file import VideoFile
from acutance.models.network import RestorationNetwork
from acutance.options.inference import RestoreOptions


@dataclass(frozen=True)
class Work:
    """What each process is sent."""

    plan: Plan
    shares: Sequence[list[Job]]
    networks: dict[str, RestorationNetwork]
    """By the names that the jobs have for them."""
    settings: dict[str, object]
    whole: OutputLock

    def done(self, options: RestoreOptions) -> Outcome:
        options = replace(options, nproc=len(self.shares))
        return on_processes(self._carry_out, options) if self.shares[1:] else self._carry_out(options)

    def _carry_out(self, options: RestoreOptions) -> Outcome:
        rank = dist.get_rank() if self.shares[1:] else 0
        outcome = (share := _Share(self, rank, options)).restore()
        if self.shares[1:]:
            from acutance.engine.distributed.collectives import gather  # Ignite is slow to import

            outcome = Outcome.of_all(gather([outcome]))
        if rank == 0 and (spans := [job.part for jobs in self.shares for job in jobs if job.part]):
            share.join(sorted(spans, key=lambda span: span.start))
        return outcome


class _Share:
    """The jobs of one process. Within a folder, a file that cannot be restored is skipped."""

    def __init__(self, work: Work, rank: int, options: RestoreOptions) -> None:
        self._work, self._options, self._jobs = work, options, work.shares[rank]
        self._refused = work.plan.refused if rank == 0 else {}
        self._outcome = Outcome(str(local_device(options.device)), set())
        self._note = say if is_first_process() else self._outcome.notes.append
        self._tilers = {name: tiler_of(network, options) for name, network in work.networks.items()}
        self._runners = {models: self._new_runner(models) for models in {job.models for job in self._jobs}}
        self._estimate, self._to_do = Estimate(), [job for job in self._jobs if not self._is_there(job)]
        self._pixels_a_frame = sum(job.pixels() for job in self._to_do) / max(1, _frames(self._to_do))
        self._frames_left = _frames(self._to_do)

    def restore(self) -> Outcome:
        began, shares = time.perf_counter(), len(self._work.shares)
        self._say_losses()
        title = "restoring" if shares == 1 else f"restoring (process 1 of {shares})"
        callback = part_of(self._options.progress, 0, _frames(self._work.plan.jobs))
        self._progress, finished = Progress(title, _frames(self._jobs), "frame", callback=callback), 0
        with closing(self._progress):
            for job in self._jobs:
                if not (job.writes_video and job.inputs[0] in self._outcome.skipped):
                    self._restore_one(job)
                # Frames that were skipped are done with too.
                if (finished := finished + job.frames) > self._progress.done:
                    self._progress.advance(finished - self._progress.done)
        precisions = {one for tiler in self._tilers.values() for one in tiler.precisions_used}
        return replace(self._outcome, precisions=precisions, seconds=time.perf_counter() - began)

    def join(self, spans: Sequence[range]) -> None:
        """Once all parts of the one video are there."""
        if not self._is_there(job := self._jobs[0]):
            self._runners[job.models].finish(job, self._work.whole, spans)

    def _new_runner(self, models: Sequence[str]) -> JobRunner:
        pipeline = pipeline_of((self._tilers[name] for name in models), self._options)
        count = partial(self._count, pipeline.restorer)
        return JobRunner(pipeline, self._options.skip_existing, self._note, count, self._skip, self._count_restarts)

    def _say_losses(self) -> None:
        """Before any work, so that the user can stop it in time."""
        for path, error in self._refused.items():
            self._skip(path, error)
        for job in self._jobs:
            try:
                for loss in [] if self._is_there(job) or job.span.start else self._runners[job.models].losses_of(job):
                    self._note(loss)
            except UserError as error:
                self._skip(job.inputs[0], error)

    def _restore_one(self, job: Job) -> None:
        whole, before, runner = self._work.whole, self._outcome.written, self._runners[job.models]
        if self._is_there(job):
            self._frames_left += job.frames  # It was never counted as work.
            runner.keep(job)
            return
        owning: AbstractContextManager[OutputLock] = nullcontext(whole)
        try:
            if self._work.plan.is_folder_to_folder and job.writes_video:
                whole.note_work()
                # Work on a video that has been replaced since the folder's last try is of no use.
                owning = lock_one(job, self._work.settings, self._options.overwrite or whole.goes_on)
            with owning as own:
                own.results = whole.results
                (runner.for_stills() if job.stills else runner).run(job, own)
        except UserError as error:
            if not isinstance(job.source, VideoFile):
                raise
            self._outcome.written = before
            self._skip(job.source.path, error)

    def _is_there(self, job: Job) -> bool:
        in_folder = self._work.plan.is_folder_to_folder and job.writes_video
        is_done = in_folder and self._work.whole.results.is_current(job.outputs[0])
        return is_done or (self._options.skip_existing and all(map(Path.exists, job.outputs)))

    def _count(self, restorer: Restorer, is_written: bool) -> None:
        self._frames_left -= 1
        if is_written:
            self._outcome.written += 1
            self._estimate.say_once(restorer, self._frames_left * self._pixels_a_frame)
        else:
            self._outcome.kept += 1
        self._progress.advance()

    def _count_restarts(self, count: int) -> None:
        self._outcome.restarts += count

    def _skip(self, path: Path, error: UserError) -> None:
        if not self._work.plan.is_folder_to_folder:
            raise error
        self._note(f"Skipped: {error}")
        self._outcome.skipped.append(path)


def _frames(jobs: Sequence[Job]) -> int:
    return sum(job.frames for job in jobs)


def lock_one(job: Job, settings: dict[str, object], overwrite: bool) -> AbstractContextManager[OutputLock]:
    output = job.outputs[0].parent if job.writes_frames else job.outputs[0]
    made_from = {"input": content_key(*job.inputs), **settings}
    if isinstance(job.source, VideoFile) and job.source.deinterlacing:
        made_from["way of deinterlacing"] = job.source.deinterlacing
    return lock_output(output, made_from, overwrite, job.writes_frames)
