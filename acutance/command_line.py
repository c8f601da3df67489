"""What all commands share: flags whose mistakes get one line, and the exit status."""

import argparse
import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn

from acutance.console import begin_command, plain
from acutance.errors import RunFailed, UserError, memory_advice, suggest

_BAD_PATHS = {errno.ELOOP: "a link leads back to itself", errno.ENAMETOOLONG: "the name is too long"}


class Parser(argparse.ArgumentParser):
    """Raises `UserError` in place of a page of usage. `--val_data` is `--val-data`."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)
        self.checks: list[Callable[[argparse.Namespace], None]] = []

    def parse_args(self, args: Sequence[str] | None = None) -> argparse.Namespace:  # type: ignore[override]
        words = list(sys.argv[1:] if args is None else args)
        end = words.index("--") if "--" in words else len(words)
        dashed = [re.sub(r"^--[\w.-]+(?==|$)", lambda flag: flag[0].replace("_", "-"), word) for word in words[:end]]
        namespace, unknown = self.parse_known_args(dashed + words[end:])
        if unknown:
            word = unknown[0].partition("=")[0]
            flags = list(self._option_string_actions)
            nested = [flag for flag in flags if flag.endswith(f".{word.lstrip('-')}")]
            hint = f" Did you mean {nested[0]}?" if nested else suggest(word, flags)
            self.error(f"{word} is not one of its {'flags' if word.startswith('-') else 'arguments'}.{hint}")
        for check in self.checks:
            check(namespace)
        return namespace

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{self.prog}: {message}{'' if message.endswith(('.', '?')) else '.'} See --help.")


def typed_path(text: str) -> str:
    """With `~` expanded, and a final slash kept. What no file can be called is refused."""
    expanded = os.path.expanduser(text)  # noqa: PTH111 (a Path drops the slash)
    top, slash, _ = expanded.partition("/")
    if "\0" in text:
        raise UserError(f"{text!r} holds a NUL character, which no path can. Remove it.")
    try:
        if top.startswith("~") and slash and not os.path.lexists(top):
            raise UserError(f"{text}: there is no user {top[1:]}. For a folder named {top}, write ./{text}")
        if stat.S_ISFIFO(Path(expanded).stat().st_mode):
            raise UserError(f"{text} is a pipe, which cannot be read twice or replaced. Name a file.")
    except UnicodeEncodeError:
        raise UserError(f"This locale cannot spell {text!a}. Set LC_ALL=C.UTF-8.") from None
    except OSError as error:
        if error.errno in _BAD_PATHS:
            raise UserError(f"{text[:300]}: {_BAD_PATHS[error.errno]}. Check the path.") from None
    return expanded


def user_path(text: str) -> Path:
    return Path(typed_path(text))


def in_digits(text: str) -> str:
    """`100000` for `1e5`. Anything else than a whole number in that notation is left as it is."""
    if (
        re.fullmatch(r"[0-9]{1,12}(\.[0-9]{0,12})?[eE]\+?0?1?[0-9]", text)
        and (number := Fraction(text)).denominator == 1
    ):
        return str(number)
    return text


def positive(text: str) -> int:
    text = in_digits(text)
    if not re.fullmatch(r"[0-9](_?[0-9]){0,11}", text) or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def duration(text: str) -> float:
    """Seconds, from `3h50m` and the like, or from a clock time with all its fields, as SLURM prints it."""
    number = r"([0-9]{1,9}(?:\.[0-9]+)?)"
    units = rf"(?:{number}d)?(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s)?"
    clock = r"(?:([0-9]{1,4})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])"
    words = text.lower().replace(" ", "")
    match = re.fullmatch(units, words) or re.fullmatch(clock, words)
    fields = zip(match.groups("0") if match else (), (86400, 3600, 60, 1), strict=False)
    if not 0 < (seconds := sum(float(count) * unit for count, unit in fields)) < 10**9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 3h50m, 90m, 45s or 3:50:00")
    return seconds


def device_name(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", text):
        raise UserError(f"--device is {text!r}, but must be auto, cpu, cuda, cuda:N or mps.")
    return text


def add_device_flag(parser: Parser) -> None:
    parser.add_argument(
        "--device", type=device_name, default="auto", help="auto, cpu, cuda, cuda:N, or mps (never run)"
    )


def add_compile_flag(parser: Parser) -> None:
    parser.add_argument(
        "--compile", action=argparse.BooleanOptionalAction, help="use torch.compile (default: if the job repays it)"
    )


def add_process_flags(parser: Parser) -> None:
    add_device_flag(parser)
    parser.add_argument("--nproc", type=positive, metavar="N", help="processes on this machine, one for each GPU")
    parser.add_argument(
        "--timeout", type=positive, default=1800, metavar="SECONDS", help="how long to wait for a process that is stuck"
    )


@contextmanager
def exit_status() -> Iterator[None]:
    """2 for what the user can fix, 1 for a run that failed, 130 for Ctrl-C. Bugs keep their traceback."""
    begin_command()
    try:
        with memory_advice("Use smaller images, or a machine with more."):
            yield
    except (UserError, RunFailed) as error:
        _exit(2 if isinstance(error, UserError) else 1, *error.lines)
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError, FileNotFoundError) as error:
        cause = "a file is in the way of this folder" if isinstance(error, FileExistsError) else error.strerror
        _exit(2, f"{error.filename}: {cause}. Check the path.")
    except OSError as error:
        if error.errno in _BAD_PATHS:
            _exit(2, f"{error.filename}: {_BAD_PATHS[error.errno]}. Check the path.")
        _exit(1, str(error))
    except KeyboardInterrupt:
        _exit(130, "interrupted.")


def _exit(status: int, *lines: str) -> NoReturn:
    print(f"error: {plain(*lines)}", file=sys.stderr)
    raise SystemExit(status)
