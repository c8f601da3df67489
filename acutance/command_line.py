"""What all commands share: flags whose mistakes get one line, and the exit status."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from acutance.console import plain
from acutance.errors import RunFailed, UserError, suggest


class Parser(argparse.ArgumentParser):
    """Raises `UserError` in place of a page of usage. `--val_data` is `--val-data`."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)
        self.checks: list[Callable[[argparse.Namespace], None]] = []

    def parse_args(self, args: Sequence[str] | None = None) -> argparse.Namespace:  # type: ignore[override]
        words = sys.argv[1:] if args is None else args
        dashed = [re.sub(r"^--[^=]+", lambda flag: flag[0].replace("_", "-"), word) for word in words]
        namespace, unknown = self.parse_known_args(dashed)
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


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9_]{1,12}", text) or int(text) < 1:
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
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", text):
        raise UserError(f"--device is {text!r}, but must be auto, cpu, cuda or cuda:N.")
    return text


def add_device_flag(parser: Parser) -> None:
    parser.add_argument("--device", type=device_name, default="auto", help="auto, cpu, cuda or cuda:N")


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
    try:
        yield
    except (UserError, RunFailed) as error:
        _exit(str(error), 2 if isinstance(error, UserError) else 1)
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError, FileNotFoundError) as error:
        cause = "a file is in the way of this folder" if isinstance(error, FileExistsError) else error.strerror
        _exit(f"{error.filename}: {cause}. Check the path.", 2)
    except OSError as error:
        _exit(str(error), 1)
    except KeyboardInterrupt:
        _exit("interrupted.", 130)


def _exit(message: str, status: int) -> NoReturn:
    print(f"error: {plain(message)}", file=sys.stderr)
    raise SystemExit(status)
