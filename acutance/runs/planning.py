"""From flags to a `Run`, on the first process. Everything that can be refused is, before the run folder changes."""

import platform
import shlex
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import acutance
from acutance.console import say, transcript
from acutance.engine.hardware import choose_device
from acutance.engine.launch import cores_of_a_process, count_processes
from acutance.engine.loaders import steps_per_epoch
from acutance.engine.precision import usable_precision
from acutance.errors import UserError, listed
from acutance.files import write_text
from acutance.handlers.checkpoint_folder import Newest, newest_whole
from acutance.metrics.scorer import Scorer
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags
from acutance.recipes.reading import to_yaml
from acutance.runs.caching import prepare_cache
from acutance.runs.choosing import asked_recipe, forked_recipe, has_outlived_its_source, resumed_recipe
from acutance.runs.folder import RunFolder
from acutance.runs.own_network import require_fit
from acutance.runs.preflight import check
from acutance.runs.report import final_report, network_flag
from acutance.runs.run import Data, Run

R = TypeVar("R", bound=Recipe)


def plan_run(
    kind: type[R],
    run_kind: type[Run[R]],
    load_data: Callable[[R, int], Data],
    flags: Flags,
    began: float,
    held: ExitStack,
) -> Run[R] | None:
    """None if the run is finished. `held` takes the folder's lock and transcript. A dry run changes no file."""
    folder = RunFolder(flags.out)
    recipe = asked_recipe(kind, flags, folder)
    processes, device = count_processes(flags.nproc), choose_device(flags.device, flags.nproc or 1)
    precision = usable_precision(recipe.precision, device)
    workers = recipe.workers
    if workers is None:
        workers = 0 if device.type == "cpu" else max(1, min(8, cores_of_a_process(flags.nproc) - 1))
    cache_bytes = int(recipe.frame_memory * 1e9 / processes / max(1, workers))
    headers = folder / "headers.json"
    checked = check(recipe, lambda asked: load_data(asked, cache_bytes), processes, None if flags.restart else headers)
    recipe = recipe.in_steps(steps_per_epoch(len(checked.data.train), recipe.batch))
    if flags.resume is not None and not has_outlived_its_source(flags):
        recipe = forked_recipe(recipe, flags)
    if flags.restart or not folder.has_checkpoints():
        require_fit(checked.own_network, flags.resume or recipe.init)

    if not flags.dry_run:
        held.enter_context(folder.locked())
    summary, newest = None if flags.restart else folder.read_summary(), None
    if summary is not None and (folder / "recipe.yaml").exists():
        recipe = resumed_recipe(recipe, flags, folder, summary.get("resumed_from"))
        if summary["finished"] and summary["step"] >= (recipe.steps or 0):
            _say_finished(folder, recipe, flags)
            return None
        newest = _newest_checkpoint(folder, summary)
        require_fit(checked.own_network, newest.path if newest else None)
        if newest is not None and checked.validation_changes:
            raise UserError(
                "The validation data has changed, so scores would not compare with the run's others. Put it back as "
                f"it was, or go on with --resume {shlex.quote(str(newest.path))} and a new --out, or add --restart."
                f"{listed(checked.validation_changes)}"
            )
    settled = {"precision": precision if recipe.precision == "auto" else recipe.precision}
    recipe = recipe.model_copy(update=settled).scaled(1, digits=0)

    prepare_cache(checked.data.train, flags)
    if flags.dry_run:
        folder.require_writable()
    else:
        _prepare_folder(folder, recipe, flags, checked.scorer)
        checked.record(headers)
        held.enter_context(transcript(folder / "train.log"))
        if newest is not None:
            newest.set_damaged_aside()
    where = f"{processes} {device.type.upper()} process{'es' * (processes > 1)}"
    say("\n".join([*checked.data.report, f"Run: {folder.path}, {recipe.outline()} on {where}, in {recipe.precision}"]))
    if recipe.schedule.kind in ("cosine", "polynomial") and (recipe.schedule.end or 0) < (recipe.steps or 0):
        say(
            f"Note: from step {recipe.schedule.end:,.0f} on, the rate stays at {recipe.final_lr:g}, "
            f"where the schedule ends. For a new schedule, use --init {folder.path} with another --out."
        )
    deadline = flags.stop_after and began + flags.stop_after
    return run_kind(recipe, checked.data, folder, flags, workers, checked.scorer, newest, deadline)


def _newest_checkpoint(folder: RunFolder, summary: dict[str, Any]) -> Newest | None:
    found = newest_whole(folder / "checkpoints", with_best=True)
    if found is None and summary["step"] > 0 and (folder / "last.safetensors").exists():
        raise UserError(
            f"{folder.path} reached step {summary['step']:,}, but its checkpoints are gone. Put one back, or start "
            f"from its weights with --init {folder.path} and another --out, or add --restart."
        )
    return found and found[0]


def _say_finished(folder: RunFolder, recipe: Recipe, flags: Flags) -> None:
    say(f"{folder.path} is finished. To go on, raise --steps. To start again, add --restart.", result=True)
    if recipe.test_data is not None:
        command = ["acutance", "evaluate", str(folder.path), recipe.test_data, *network_flag(recipe)]
        say(f"No test is run now. To score one: {shlex.join(command)}", result=True)
    say(final_report(folder, recipe, flags), result=True)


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
    folder.remove_partial_files()
    write_text(folder / "recipe.yaml", to_yaml(recipe))
