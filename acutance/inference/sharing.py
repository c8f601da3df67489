"""Dividing the jobs of `restore` among processes: whole files where there are several, and spans of a single video."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from acutance.files import write_text
from acutance.inference.jobs import Job, Plan
from acutance.inference.stream import Restorer
from acutance.media.outputs.output_lock import OutputLock
from acutance.media.videos.video_file import VideoFile

WARM_UP = 8
"""The frames before its span that a process gives a recurrent model, so that the join does not show."""
_SHORTEST_SPAN = 3 * WARM_UP
_RECORD = "spans.json"


def shares_of(plan: Plan, count: int, lock: OutputLock) -> list[list[Job]]:
    """For up to `count` processes, about equal in pixels."""
    if count == 1 and not (lock.folder / _RECORD).exists():
        return [plan.jobs]
    parts = [part for job in plan.jobs for part in _parts(job, plan, count, lock)]
    shares, loads = [list[Job]() for _ in range(count)], [0] * count
    for pixels, job in sorted(((job.pixels(), job) for job in parts), key=lambda pair: -pair[0]):
        shares[least := loads.index(min(loads))].append(job)
        loads[least] += pixels + 1
    return [share for share in shares if share] or [[]]


def context_for(restorer: Restorer) -> tuple[int, int]:
    """How many frames it reads before a part of a video, and after it."""
    tilers = restorer.tilers
    before = sum(max(tiler.chunking.before, WARM_UP * tiler.is_recurrent) for tiler in tilers)
    return before, sum(tiler.chunking.after for tiler in tilers)


def _parts(job: Job, plan: Plan, count: int, lock: OutputLock) -> list[Job]:
    if job.is_photographs:
        firsts = range(min(count, len(job.source)))
        return [replace(job, source=job.inputs[at::count], outputs=job.outputs[at::count]) for at in firsts]
    # Among a folder's files, a video has a lock of its own, which one process holds.
    if len(plan.jobs) > 1 or job.has_pages or (plan.is_folder_to_folder and isinstance(job.source, VideoFile)):
        return [job]
    spans = _spans(len(job.source), count, lock) if job.writes_video else even_spans(len(job.source), count)
    return [replace(job, part=span) for span in spans] if spans[1:] else [job]


def even_spans(frames: int, count: int) -> list[range]:
    count = max(1, min(count, frames // _SHORTEST_SPAN))
    # All but the first also pay for a warm-up.
    work = frames + (count - 1) * WARM_UP
    starts = [work * number // count - (number - 1) * WARM_UP for number in range(1, count)]
    return _between([0, *starts, frames])


def _spans(frames: int, count: int, lock: OutputLock) -> list[range]:
    """A video file is encoded span by span, so work that has begun keeps its spans."""
    if (record := lock.folder / _RECORD).exists():
        return _between(json.loads(record.read_bytes()))
    spans = even_spans(frames, 1 if lock.goes_on else count)
    if spans[1:]:
        write_text(record, json.dumps([0, *(span.stop for span in spans)]))
    return spans


def _between(edges: Sequence[int]) -> list[range]:
    return [range(*pair) for pair in pairwise(edges)]
