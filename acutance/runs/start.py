"""From a command line to running processes, and to the words with which a run ends."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from acutance.command_line import exit_status
from acutance.console import is_first_process, record, say, transcript
from acutance.engine import launch
from acutance.engine.contact import from_first_process
from acutance.engine.launch import joined_job
from acutance.errors import RunFailed, Stopped, UserError, memory_advice
from acutance.files import is_out_of_space
from acutance.recipes.base import Recipe
from acutance.recipes.flags import parse_flags
from acutance.recipes.reading import refuse_misfits, to_yaml
from acutance.runs.caching import fill_on_other_machines
from acutance.runs.choosing import asked_request
from acutance.runs.folder import RunFolder
from acutance.runs.planning import plan_run
from acutance.runs.report import failure_report, final_report
from acutance.runs.run import Data, Run
from acutance.runs.stored import read_stored

R = TypeVar("R", bound=Recipe)
T = TypeVar("T")


def start(
    kind: type[R],
    load_data: Callable[[R, int], Data],
    train: Callable[[Run[R]], None],
    argv: Sequence[str] | None = None,
    *,
    run_kind: type[Run[R]] = Run,
) -> None:
    """An experiment's `main`. `load_data(recipe, cache_bytes)` is called once, and `train(run)` on every process."""
    began = time.time()
    with exit_status(), ExitStack() as stack:
        flags = parse_flags(kind, argv)
        if not getattr(train, "__module__", "").startswith("acutance."):
            flags = replace(flags, command=("python", sys.argv[0]))
        folder = RunFolder(flags.out)
        if flags.print_config:
            recipe = asked_request(kind, flags, None if flags.restart else read_stored(kind, folder)).build(kind)
            refuse_misfits(recipe)
            print(to_yaml(recipe.scaled(1, digits=0 if recipe.steps else 3)), end="")
            return
        stack.enter_context(joined_job(flags.nproc, flags.device, flags.timeout))
        try:
            run = _made_by_first_process(lambda: plan_run(kind, run_kind, load_data, flags, began, stack))
        except OSError as error:
            if not is_out_of_space(error):
                raise
            raise RunFailed(*failure_report(error, folder, flags)) from None
        if run is None:
            return
        with ExitStack() if flags.dry_run else _reported(run):
            launch(_train, train, run, nproc=flags.nproc, device=flags.device, timeout=flags.timeout)


def _made_by_first_process(make: Callable[[], T]) -> T:
    """Under torchrun or srun the others wait for it, so that the data is checked once and a mistake is told once."""
    if not is_first_process():
        made, was_refused = from_first_process(None)
        if was_refused:
            raise SystemExit(2)
        return made  # type: ignore[no-any-return]
    try:
        made = make()
    except UserError:
        from_first_process((None, True))
        raise
    from_first_process((made, False))
    return made  # type: ignore[no-any-return]


@contextmanager
def _reported(run: Run[R]) -> Iterator[None]:
    if not is_first_process():
        yield
        return
    try:
        yield
    except Stopped:
        say(*final_report(run.folder, run.recipe, run.flags), result=True)
        raise
    except (UserError, RunFailed, OSError) as error:
        if isinstance(error, OSError) and not is_out_of_space(error):
            raise
        first, *rest = failure_report(error, run.folder, run.flags)
        with suppress(OSError):
            record(f"error: {first}", *rest)
        raise (UserError if isinstance(error, UserError) else RunFailed)(first, *rest) from None
    say(*final_report(run.folder, run.recipe, run.flags), result=True)


def _train(train: Callable[[Run[R]], None], run: Run[R]) -> None:
    remedy = (
        f"In training, raise --accumulate (now {run.recipe.accumulate}), which learns the same in less memory, or "
        "lower --frame-memory. In validation, set --val-crop."
    )
    with memory_advice(remedy), ExitStack() if run.flags.dry_run else transcript(run.folder / "train.log"):
        fill_on_other_machines(run.data.train, run.flags)
        train(run)
