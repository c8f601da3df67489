"""Timing contenders in turns, each in a process of its own.

All stay alive, and only one runs at a time. Short turns put them under the same load from the rest of the machine.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from statistics import median

import torch

from acutance.engine.heap import keep_freed_memory


class Clock:
    """A contender's end of the contest. Both methods wait for its next turn, and end the process if there is none."""

    def __init__(self, judge: Connection) -> None:
        self._judge = judge
        self._await_turn()

    def lap(self, units: float = 1) -> None:
        """The turn's time was spent on this many units of work."""
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.report((time.perf_counter() - self._began) / units)

    def report(self, sample: float) -> None:
        """For a contender that measures itself."""
        on_gpu = torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_initialized() else 0
        self._judge.send((sample, on_gpu or gigabytes_of(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))
        self._await_turn()

    def _await_turn(self) -> None:
        try:
            self._judge.recv()
        except EOFError:
            raise SystemExit from None
        self._began = time.perf_counter()


Contender = Callable[[Clock], object]


@dataclass
class Result:
    samples: list[float] = field(default_factory=list)
    """One a round. Seconds for a unit of work, unless the contender reports something else."""
    gigabytes: float = 0
    """The peak: of tensors on a GPU, and of the whole process on a CPU."""

    @property
    def median(self) -> float:
        return median(self.samples)

    def over(self, other: "Result") -> float:
        """The median of each round's ratio."""
        return median(mine / theirs for mine, theirs in zip(self.samples, other.samples, strict=True))


def contest(
    contenders: Mapping[str, Contender], rounds: int, *, warm_up: bool = True, plain_allocator: Collection[str] = ()
) -> dict[str, Result]:
    """With `warm_up`, one more round comes first and does not count.

    All but those of `plain_allocator` tell glibc to keep freed memory, as any script can.
    """
    # Forked from a process that has imported everything and computed nothing, which saves each some seconds.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["acutance.training.running", "torch._dynamo"])
    results = {name: Result() for name in contenders}
    with ExitStack() as stack:
        ends = {}
        for name, contender in contenders.items():
            ends[name], far_end = context.Pipe()
            process = context.Process(target=_compete, args=(contender, far_end, name not in plain_allocator))
            with far_end:
                process.start()
            stack.callback(process.join)
            stack.enter_context(ends[name])
        for number in range(-warm_up, rounds):
            for name, end in ends.items():
                try:
                    end.send(None)
                    sample, results[name].gigabytes = end.recv()
                except (EOFError, ConnectionError):
                    raise SystemExit(f"The contender {name!r} has failed, as it says above.") from None
                if number >= 0:
                    results[name].samples.append(sample)
    return results


def gigabytes_of(maxrss: float) -> float:
    return maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def _compete(contender: Contender, judge: Connection, keeps_memory: bool) -> None:
    torch.manual_seed(0)
    if keeps_memory:
        keep_freed_memory()
    contender(Clock(judge))
