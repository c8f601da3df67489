"""The signals that ask a run to stop."""

import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
_ONE_KEYPRESS_SECONDS = 0.3


@contextmanager
def trapped(answer: Callable[[int], None]) -> Iterator[None]:
    """Call `answer` with the first stop signal. A second Ctrl-C interrupts, and other repeats do nothing.

    A signal for which the script has a handler of its own is left to it.
    """
    first: float | None = None
    # A launched process gets each Ctrl-C twice, from the terminal and from its parent, which does the counting.
    counts_keypresses = multiprocessing.parent_process() is None

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            answer(number)
        elif number == signal.SIGINT and counts_keypresses and time.monotonic() - first > _ONE_KEYPRESS_SECONDS:
            raise KeyboardInterrupt

    unhandled = (signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler)
    allowed = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in allowed if signal.getsignal(number) in unhandled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def held_back(signals: Iterable[int] = STOP_SIGNALS) -> Iterator[None]:
    """The signals wait until the block ends. A process that is started in it begins with them blocked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
