"""Giving each of a CPU's threads strips of its own, where torch would share every operation among them all.

torch's threads wait for each other after each operation, so all stand still whenever an encoder takes one's core. They
also leave OpenCV's operations, and small ones, to a single core. A *lane* takes the next job when it is free.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_LANES = 4
"""More would wait for Python's lock. Further threads share the operations of a lane."""
_HELPERS: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("helpers", default=None)
_IS_IN_JOB = ContextVar("is_in_job", default=False)


@contextmanager
def in_lanes() -> Iterator[None]:
    """Divides torch's threads among lanes meanwhile. What is not a job then runs on one lane's share."""
    threads = torch.get_num_threads()
    lanes = max(count for count in range(1, MOST_LANES + 1) if threads % count == 0)
    take_share = partial(_set_own_threads, threads // lanes, threads)
    with ThreadPoolExecutor(max(1, lanes - 1), "lane", take_share) as pool:
        token = _HELPERS.set((pool, lanes - 1))
        try:
            take_share()
            yield
        finally:
            _HELPERS.reset(token)
            pool.shutdown(cancel_futures=True)
            _set_own_threads(threads, threads)


def is_in_lanes() -> bool:
    return _HELPERS.get() is not None


def is_in_job() -> bool:
    return _IS_IN_JOB.get()


def map_jobs(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map`, with each item as a job. The jobs of a job, and those outside `in_lanes`, run one after the other."""
    jobs, results = deque(enumerate(partial(work, item) for item in items)), dict[int, Result]()

    def drain() -> None:
        try:
            while job := _next_of(jobs):
                results[job[0]] = job[1]()
        finally:
            jobs.clear()

    helping = _HELPERS.get()
    helpers = [meanwhile(drain) for _ in range(min(helping[1], len(jobs) - 1))] if helping and not is_in_job() else []
    _as_job(drain)()
    for wait in helpers:
        wait()
    return [results.pop(number) for number in range(len(results))]


def meanwhile(work: Callable[[], Result]) -> Callable[[], Result]:
    """Offers a job to the other lanes. Call the result once: it waits for the job, or does it if none has begun it."""
    if (helping := _HELPERS.get()) is None or not helping[1] or is_in_job():
        return _as_job(work)
    # A cancelled future stays in the pool's queue, and must not hold the job's maps there.
    offered, casts = [_as_job(work)], (torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu"))

    def taken() -> Result:
        with torch.inference_mode(), torch.autocast("cpu", *casts):
            return offered.pop()()

    try:
        future = helping[0].submit(taken)
    except RuntimeError:  # Python's pools take no jobs once the main thread has ended.
        return offered.pop()
    return lambda: offered.pop()() if future.cancel() else future.result()


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Each is given once the next is made, so that a job that it offers has time to be done."""
    made = deque[Item]()
    for item in items:
        made.append(item)
        del item
        if len(made) > 1:
            yield made.popleft()
    if made:
        yield made.pop()


def _set_own_threads(count: int, usual: int) -> None:
    """torch would also give the count to every thread that the program starts later, so that is set back."""
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)
        (other := threading.Thread(target=torch.set_num_threads, args=(usual,))).start()
        other.join()


def _as_job(work: Callable[[], Result]) -> Callable[[], Result]:
    (context := copy_context()).run(_IS_IN_JOB.set, True)
    return partial(context.run, work)


def _next_of(jobs: deque[Item]) -> Item | None:
    with suppress(IndexError):
        return jobs.popleft()
    return None
