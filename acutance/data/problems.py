"""Gathering what is wrong, so that the user hears of all of it at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from acutance.errors import UserError, listed

UNREADABLE = "Some files cannot be read:"
_MOST_LINES = 10

_gathered: ContextVar[dict[str, dict[str, None]] | None] = ContextVar("problems", default=None)


@contextmanager
def together() -> Iterator[None]:
    """Hold back what is reported in the block. The outermost such block raises it all as one `UserError`."""
    if _gathered.get() is not None:
        yield
        return
    groups: dict[str, dict[str, None]] = {}
    token = _gathered.set(groups)
    try:
        with attempt():
            yield
    finally:
        _gathered.reset(token)
    if groups:
        parts = [heading + listed(list(lines), _MOST_LINES) for heading, lines in groups.items()]
        parts = [f"There are {len(parts)} things to mend."] * (len(parts) > 1) + parts
        raise UserError(*[line for part in parts for line in ("", part)][1:])


def report(heading: str, lines: Iterable[str]) -> None:
    """Cases of one kind, if any, under a heading that gives the remedy. Outside `together`, they are raised."""
    if cases := dict.fromkeys(lines):
        with together():
            _group(heading).update(cases)


@contextmanager
def attempt(heading: str | None = None) -> Iterator[None]:
    """Within `together`, a `UserError` ends only this block. It is listed under `heading`, or by itself."""
    try:
        yield
    except UserError as error:
        if _gathered.get() is None:
            raise
        _group(heading or str(error)).update({str(error): None} if heading else {})


def count() -> int:
    """Of the problems so far, for passing over checks that would only repeat them."""
    return sum(len(lines) or 1 for lines in (_gathered.get() or {}).values())


def _group(heading: str) -> dict[str, None]:
    groups = _gathered.get()
    assert groups is not None
    return groups.setdefault(heading, {})
