"""From a command line to running processes. Everything that can be refused is, before the run folder changes."""

import platform
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import acutance
from acutance.command_line import exit_status
from acutance.console import is_first_process, record, say, transcript
from acutance.engine import launch
from acutance.engine.hardware import choose_device, usable_cores
from acutance.engine.launch import count_processes
from acutance.engine.loaders import steps_per_epoch
from acutance.engine.precision import usable_precision
from acutance.errors import RunFailed, UserError
from acutance.files import write_text
from acutance.handlers.checkpoint import latest_checkpoints
from acutance.metrics.scorer import Scorer
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags, parse_flags
from acutance.recipes.reading import to_yaml
from acutance.runs.choosing import asked_recipe, forked_recipe, resumed_recipe
from acutance.runs.folder import RunFolder
from acutance.runs.own_network import require_fit
from acutance.runs.preflight import check
from acutance.runs.report import final_report, network_flag
from acutance.runs.run import Data, Run

R = TypeVar("R", bound=Recipe)


def start(
    kind: type[R],
    load_data: Callable[[R, int], Data],
    train: Callable[[Run[R]], None],
    argv: Sequence[str] | None = None,
    *,
    run_kind: type[Run[R]] = Run,
) -> None:
    """An experiment's `main`. `load_data(recipe, cache_bytes)` is called once, and `train(run)` on every process."""
    with exit_status(), ExitStack() as stack:
        flags = parse_flags(kind, argv)
        folder = RunFolder(flags.out)
        recipe = asked_recipe(kind, flags, folder)
        if flags.print_config:
            print(to_yaml(recipe.scaled(1, digits=0 if recipe.steps else 3)), end="")
            return
        processes, device = count_processes(flags.nproc), choose_device(flags.device, flags.nproc or 1)
        precision = usable_precision(recipe.precision, device)
        workers = recipe.workers
        if workers is None:
            workers = 0 if device.type == "cpu" else max(1, min(8, usable_cores() // processes - 1))
        cache_bytes = int(recipe.frame_memory * 1e9 / processes / max(1, workers))
        record_file = folder / "headers.json"
        checked = check(recipe, lambda asked: load_data(asked, cache_bytes), processes, record_file)
        data, scorer, own = checked.data, checked.scorer, checked.own_network
        recipe = recipe.in_steps(steps_per_epoch(len(data.train), recipe.batch))
        if flags.resume is not None:
            recipe = forked_recipe(recipe, flags)
        stored = [] if flags.restart else [*latest_checkpoints(folder / "checkpoints").values()]
        require_fit(own, None if stored else flags.resume or recipe.init)

        if is_first_process():
            stack.enter_context(folder.locked())
        summary = None if flags.restart else folder.read_summary()
        if summary is not None and (folder / "recipe.yaml").exists():
            recipe = resumed_recipe(recipe, flags, folder, summary.get("resumed_from"))
            if summary["finished"] and summary["step"] >= (recipe.steps or 0):
                say(f"{folder.path} is finished. To go on, raise --steps. To start again, add --restart.", result=True)
                if recipe.test_data is not None:
                    command = ["acutance", "evaluate", str(folder.path), recipe.test_data, *network_flag(recipe)]
                    say(f"No test is run now. To score one: {shlex.join(command)}", result=True)
                say(final_report(folder, recipe), result=True)
                return
        require_fit(own, stored[-1] if stored else None)
        del own
        settled = {"precision": precision if recipe.precision == "auto" else recipe.precision}
        recipe = recipe.model_copy(update=settled).scaled(1, digits=0)
        if is_first_process():
            _prepare_folder(folder, recipe, flags, scorer)
            checked.record(record_file)

        stack.enter_context(transcript(folder / "train.log"))
        say("\n".join(data.report))
        where = f"{processes} {device.type.upper()} process{'es' * (processes > 1)}"
        say(f"Run: {folder.path}, {recipe.outline()} on {where}, in {recipe.precision}")
        if recipe.schedule.kind in ("cosine", "polynomial") and (recipe.schedule.end or 0) < (recipe.steps or 0):
            say(
                f"Note: from step {recipe.schedule.end:,.0f} on, the rate stays at {recipe.final_lr:g}, "
                f"where the schedule ends. For a new schedule, use --init {folder.path} with another --out."
            )
        run = run_kind(recipe, data, folder, flags, workers, scorer)
        try:
            launch(_train, train, run, nproc=flags.nproc, device=flags.device, timeout=flags.timeout)
        except (UserError, RunFailed) as error:
            record(f"error: {error}")
            raise
        if is_first_process():
            say(final_report(folder, recipe), result=True)


def _train(train: Callable[[Run[R]], None], run: Run[R]) -> None:
    with transcript(run.folder / "train.log"):
        train(run)


def _prepare_folder(folder: RunFolder, recipe: Recipe, flags: Flags, scorer: Scorer) -> None:
    if flags.restart and folder.read_summary() is not None:
        if recipe.init is not None and Path(recipe.init).is_relative_to(folder.path.resolve()):
            raise UserError(f"--restart would move {recipe.init} away, which --init names. Choose a new --out.")
        say(f"Moved the earlier run to {folder.move_aside()}")
    if folder.read_summary() is None:
        folder.require_room()
        folder.update_summary(
            experiment=recipe.experiment,
            step=0,
            finished=False,
            protocol=recipe.protocol,
            crop=scorer.crop,
            best=None,
            input=None,
            resumed_from=flags.resume and str(flags.resume.resolve()),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=0,
        )
    versions = {"acutance": acutance.__version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("torch", "pytorch-ignite")}
    folder.update_summary(steps=recipe.steps, finished=False, versions=versions)
    write_text(folder / "recipe.yaml", to_yaml(recipe))
