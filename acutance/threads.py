"""Reading ahead of the network and writing behind it. Both hold a bounded number of frames, and pass errors on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")

_END: Any = object()
_MOST_WAITING_BYTES = 100_000_000


@contextmanager
def read_ahead(items: Iterable[T], depth: int = 2) -> Iterator[Iterator[T]]:
    """`items`, made in another thread up to `depth` before they are asked for."""
    source = iter(items)
    with _pool(1, wait=True) as thread:
        waiting = deque(thread.submit(next, source, _END) for _ in range(depth))

        def results() -> Iterator[T]:
            while (item := waiting.popleft().result()) is not _END:
                waiting.append(thread.submit(next, source, _END))
                yield item

        yield results()


def side_by_side(work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[Future[U]]:
    """`work(item)` for each item in order, with up to `threads` of them begun. If abandoned, those run to their end."""
    waiting: deque[Future[U]] = deque()
    # The garbage collector may close a generator on any thread, while that holds a lock that joining a thread needs.
    with _pool(threads, wait=False) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) == threads:
                yield waiting.popleft()
        yield from waiting


def map_ahead(work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """`map`, in other threads if there are to be several."""
    if threads == 1:
        return map(work, items)
    return (future.result() for future in side_by_side(work, items, threads))


@contextmanager
def write_behind(threads: int = 1, burst: int = 1) -> Iterator[Callable[[Callable[[], object], int], None]]:
    """Yield a function that takes some work and the bytes that it holds. One thread works in order.

    A `burst` of so many pieces of work can wait, so that their maker goes on at once.
    """
    waiting, most = deque[tuple[Future[object], int]](), max(threads, burst)
    # What is waiting is still written after an interruption.
    with ThreadPoolExecutor(threads) as pool:

        def submit(work: Callable[[], object], size: int) -> None:
            while waiting and (
                waiting[0][0].done()
                or len(waiting) > most
                or sum(held for _, held in waiting) + size > _MOST_WAITING_BYTES
            ):
                waiting.popleft()[0].result()
            waiting.append((pool.submit(work), size))

        yield submit
        for future, _ in waiting:
            future.result()


@contextmanager
def _pool(threads: int, wait: bool) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(wait, cancel_futures=True)
