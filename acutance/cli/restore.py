"""acutance restore MODEL INPUT OUTPUT"""

import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing

from acutance.cli.model import model_from
from acutance.console import Progress, say
from acutance.engine.hardware import choose_device, keep_freed_memory
from acutance.engine.precision import usable_precision
from acutance.inference.jobs import plan_jobs
from acutance.inference.stream import restore_frames
from acutance.media.pixels import Pixels


def run(flags: Namespace) -> None:
    device = choose_device(flags.device)
    precision = usable_precision(flags.precision, device)
    network = model_from(flags).to(device)
    jobs = plan_jobs(flags.input, flags.output, f".{flags.format}", flags.overwrite, stills=network.window == 1)
    keep_freed_memory()

    total, began = sum(len(job.frames) for job in jobs), time.perf_counter()
    with closing(Progress("restoring", total, "frame")) as progress:
        for job in jobs:
            job.write(_counted(restore_frames(network, job.read(network.channels), precision), progress), flags.fps)
    frames = f"{total:,} frame{'s' * (total != 1)}"
    say(f"Wrote {flags.output}: {frames} in {time.perf_counter() - began:.1f} s, on {device} in {precision}")


def _counted(frames: Iterable[Pixels], progress: Progress) -> Iterator[Pixels]:
    for pixels in frames:
        progress.advance()
        yield pixels
