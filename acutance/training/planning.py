"""From flags to a `Run`, on the first process. Everything that can be refused is, before the run folder changes."""

import json
import platform
import sys
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import torch

from acutance.console import say, shell, transcript
from acutance.data.layouts.finding import TARGET_FIRST
from acutance.data.loading import Data
from acutance.data.survey import Survey
from acutance.data.validation_keys import Keys, changes_between, validation_keys
from acutance.engine.distributed.launch import cores_of_a_process, count_processes
from acutance.engine.hardware import choose_device, usable_memory
from acutance.engine.loaders import steps_per_epoch
from acutance.engine.precision import choose_precision, usable_precision
from acutance.errors import UserError, listed
from acutance.files import write_text
from acutance.losses.adversarial import new_discriminator
from acutance.metrics.scorer import Scorer
from acutance.models.adapter import Adapter
from acutance.models.checkpoint_folder import ValidCheckpoint
from acutance.recipes.base import Recipe
from acutance.recipes.checks import ignored_keys
from acutance.recipes.flags import Flags
from acutance.recipes.patches import PhasedRecipe
from acutance.recipes.reading import to_yaml
from acutance.training.caching import prepare_cache
from acutance.training.flow_init import start_flow
from acutance.training.folder import RunFolder
from acutance.training.preflight import Checked, check
from acutance.training.report import final_report, network_flag
from acutance.training.resuming import settled_recipe
from acutance.training.run import Run
from acutance.training.start import Asked, Start, resolve_start
from acutance.training.stored import StoredRun, read_stored
from acutance.version import __version__

R = TypeVar("R", bound=Recipe)


def plan_run(
    kind: type[R],
    run_kind: type[Run[R]],
    load_data: Callable[[R, Survey], Data],
    flags: Flags,
    began: float,
    held: ExitStack,
) -> Run[R] | None:
    """None if the run is finished. `held` takes the folder's lock and transcript. A dry run changes no file."""
    folder = RunFolder(flags.out)
    # Making the lock's file is a change too, and where there is none, no run is under way.
    if is_locked := (folder / ".lock").exists() and not flags.dry_run:
        held.enter_context(folder.locked())
    stored = None if flags.restart else read_stored(kind, folder)
    if stored is None:
        folder.require_writable()  # First, since --init and the losses may download a model.
    asked = resolve_start(kind, flags, stored)
    start, recipe = asked.start, asked.recipe
    processes, device = count_processes(flags.nproc), choose_device(flags.device, flags.nproc or 1)
    usable_precision(recipe.precision, device)  # Refuses before the data is read. A resumed run settles it below.
    workers = _usual_workers(device, flags.nproc) if recipe.workers is None else recipe.workers
    frame_memory = min(recipe.frame_memory * 1e9 / processes, usable_memory() / 2 / (flags.nproc or 1))
    headers = folder / "headers.json"
    checked = check(
        recipe, load_data, processes, headers if stored else None, int(frame_memory / max(1, workers)), start
    )
    recipe = settled_recipe(asked, flags, steps_per_epoch(len(checked.data.train), recipe.batch))
    if stored and stored.is_finished(recipe.steps or 0):
        _say_finished(folder, recipe, flags)
        return None
    newest, lost_best = (stored.require_way_on(recipe.steps or 0), stored.lost_best_model()) if stored else (None, None)
    validated = validation_keys(checked.data)
    _require_usable_start(start, recipe, checked, flags)
    if stored:
        _require_same_data(stored, checked, validated)
    # The half precisions hold only 8 or 11 bits of a pixel.
    precision = "fp32" if recipe.precision == "auto" and checked.data.is_deep else recipe.precision
    recipe = recipe.model_copy(update={"precision": usable_precision(precision, device)})

    folder.require_writable()
    prepare_cache(checked.data.train, flags)
    source = stored.resumed_from if stored else str(flags.resume.resolve()) if flags.resume else None
    if not flags.dry_run:
        if not is_locked:
            _lock_if_unused(folder, held)
        _prepare_folder(folder, recipe, flags, checked.scorer, newest, source)
        checked.headers.write(headers)
        held.enter_context(transcript(folder / "train.log"))
        if newest is not None:
            newest.set_damaged_aside()
        if stored and lost_best:
            stored.put_back(lost_best)
    _say_plan(asked, recipe, flags, checked.data, processes, device)
    deadline = flags.stop_after and began + flags.stop_after
    notes = {"recipe": to_yaml(recipe), "request": asked.request.as_text(), "resumed_from": source}
    notes["validation"] = json.dumps(validated)
    return run_kind(recipe, checked.data, folder, flags, workers, checked.scorer, start, deadline, notes)


def _usual_workers(device: torch.device, nproc: int | None) -> int:
    """A CPU gets one if it may use a second core, and only where a process starts by a fork, which costs nothing."""
    cores = cores_of_a_process(nproc)
    if device.type == "cpu":
        return int(min(cores, torch.get_num_threads()) > 1 and sys.platform == "linux")
    return max(1, min(8, cores - 1))


def _require_usable_start(start: Start, recipe: Recipe, checked: Checked, flags: Flags) -> None:
    # Unlike ours, a user's class can change while its recipe stays the same.
    if isinstance(checked.named_network, Adapter) and start.model is not None:
        start.model.initialise(checked.named_network)
    if start.checkpoint is None and isinstance(recipe, PhasedRecipe) and recipe.losses.get("gan"):
        new_discriminator(recipe.discriminator.width, recipe.discriminator.init)  # Refuses a file that does not fit.
    if checked.named_network is not None:
        start_flow(checked.named_network, recipe, start)
    for flag, source in (("--init", recipe.init), ("--flow-init", recipe.flat().get("flow_init"))):
        lies_inside = source is not None and Path(source).is_relative_to(flags.out.resolve())
        if flags.restart and lies_inside and RunFolder(flags.out).holds_a_run():
            raise UserError(f"--restart would move {source} away, which {flag} names. Choose a new --out.")


def _require_same_data(stored: StoredRun[R], checked: Checked, validated: Keys) -> None:
    if stored.notes.get("read_lists_input_first") and any(TARGET_FIRST in line for line in checked.data.report):
        raise UserError(
            f"The run in {stored.folder} has taken the ground truth in its list for the input. "
            "Add --restart to train the right way round."
        )
    if changes := checked.validation_changes or changes_between(stored.validation_keys, validated):
        raise UserError(
            "The validation data has changed, so scores would not compare with the run's others. Put it back as it "
            f"was, or go on with --resume {shell(stored.source)} and a new --out, or add --restart.{listed(changes)}"
        )


def _say_plan(asked: Asked[R], recipe: R, flags: Flags, data: Data, processes: int, device: torch.device) -> None:
    if kept := [key for key in asked.request.flags if key not in flags.overrides]:
        say(f"Kept as the run had them: {', '.join(kept)}")
    where = f"{processes} {device.type.upper()} {'processes' if processes > 1 else 'process'}"
    outline = f"Run: {flags.out}, {recipe.outline()} on {where}, in {recipe.precision}"
    say(*ignored_keys(recipe, asked.typed), *data.report, outline)
    if asked.start.mode == "fine-tune":
        say(f"Fine-tuning {recipe.init} at a learning rate of {recipe.lr:g}")
    if device.type == "cpu" and recipe.precision == "bf16" != choose_precision("auto", device):
        say("Note: this CPU has no bf16 arithmetic, so --precision fp32 may be over ten times as fast.")


def _lock_if_unused(folder: RunFolder, held: ExitStack) -> None:
    has_come = (folder / ".lock").exists()
    held.enter_context(folder.locked())
    if has_come:
        raise UserError(f"Another run has used {folder.path} while this one checked its data. Run the command again.")


def _say_finished(folder: RunFolder, recipe: Recipe, flags: Flags) -> None:
    say(f"{folder.path} is finished. To go on, raise --steps. To start again, add --restart.", result=True)
    if recipe.test_data is not None:
        command = ["acutance", "evaluate", folder.path, recipe.test_data, *network_flag(recipe, folder)]
        command += ["--inputs", recipe.test_inputs] if recipe.test_inputs else []
        say(f"No test is run now. To score one: {shell(*command)}", result=True)
    say(*final_report(folder, recipe, flags), result=True)


def _prepare_folder(
    folder: RunFolder, recipe: Recipe, flags: Flags, scorer: Scorer, newest: ValidCheckpoint | None, source: str | None
) -> None:
    if flags.restart and folder.holds_a_run():
        say(f"Moved the earlier run to {folder.move_aside()}")
    summary = folder.read_summary() if newest else None
    summary = summary or {
        "experiment": recipe.experiment,
        "step": newest.step if newest else 0,
        "protocol": recipe.protocol,
        "crop": scorer.crop,
        "best": None,
        "input": None,
        "resumed_from": source,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": 0,
    }
    versions = {"acutance": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("torch", "pytorch-ignite")}
    folder.update_summary(**summary | {"steps": recipe.steps, "finished": False, "versions": versions})
    folder.remove_partial_files()
    if newest is None:
        (folder / "log.jsonl").unlink(missing_ok=True)  # Of a start that was killed before its first checkpoint.
    write_text(folder / "recipe.yaml", to_yaml(recipe))
