"""From a command line to running processes. Everything that can be refused is, before the run folder changes."""

import platform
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
from acutance.errors import RunFailed, UserError, listed
from acutance.files import write_text
from acutance.handlers.checkpoint import latest_checkpoints
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags, parse_flags
from acutance.recipes.reading import Layer, build_recipe, parse_layer, read_layers, to_yaml
from acutance.runs.folder import RunFolder
from acutance.runs.report import final_report
from acutance.runs.resuming import continued, differences
from acutance.runs.run import Data, Run
from acutance.weights import describe, load_model, read_checkpoint

R = TypeVar("R", bound=Recipe)


def start(
    kind: type[R],
    load_data: Callable[[R, int], Data],
    train: Callable[[Run[R]], None],
    argv: Sequence[str] | None = None,
) -> None:
    """An experiment's `main`. `load_data(recipe, cache_bytes)` is called once, and `train(run)` on every process."""
    with exit_status(), ExitStack() as stack:
        flags = parse_flags(kind, argv)
        folder = RunFolder(flags.out)
        recipe = _asked_recipe(kind, flags, folder)
        if flags.print_config:
            digits = 0 if recipe.steps else 3
            print(to_yaml(recipe.model_copy(update={"schedule": recipe.schedule.scaled(1, digits)})), end="")
            return
        processes, device = count_processes(flags.nproc), choose_device(flags.device, flags.nproc or 1)
        precision = usable_precision(recipe.precision, device)
        workers = recipe.workers
        if workers is None:
            workers = 0 if device.type == "cpu" else max(1, min(8, usable_cores() // processes - 1))
        data = load_data(recipe, int(recipe.frame_memory * 1e9 / processes / max(1, workers)))
        recipe = recipe.in_steps(steps_per_epoch(len(data.train), recipe.batch))
        if flags.resume is not None:
            recipe = _forked(recipe, flags)

        if is_first_process():
            stack.enter_context(folder.locked())
        summary = None if flags.restart else folder.read_summary()
        if summary is not None and (folder / "recipe.yaml").exists():
            recipe = _resumed(recipe, flags, folder, summary.get("resumed_from"))
            if summary["finished"] and summary["step"] >= (recipe.steps or 0):
                say(f"{folder.path} is finished. To go on, raise --steps. To start again, add --restart.", result=True)
                say(final_report(folder), result=True)
                return
        settled = {"precision": precision if recipe.precision == "auto" else recipe.precision}
        recipe = recipe.model_copy(update={**settled, "schedule": recipe.schedule.scaled(1, digits=0)})
        if is_first_process():
            _prepare_folder(folder, recipe, flags)

        stack.enter_context(transcript(folder / "train.log"))
        say("\n".join(data.report))
        where = f"{processes} {device.type.upper()} process{'es' * (processes > 1)}"
        say(f"Run: {folder.path}, {recipe.steps:,} steps of {recipe.batch} on {where}, in {recipe.precision}")
        run = Run(recipe, data, folder, flags, workers)
        try:
            launch(_train, train, run, nproc=flags.nproc, device=flags.device, timeout=flags.timeout)
        except (UserError, RunFailed) as error:
            record(f"error: {error}")
            raise
        if is_first_process():
            say(final_report(folder), result=True)


def _train(train: Callable[[Run[R]], None], run: Run[R]) -> None:
    with transcript(run.folder / "train.log"):
        train(run)


def _asked_recipe(kind: type[R], flags: Flags, folder: RunFolder) -> R:
    if flags.resume is not None and flags.recipe is None:
        layers = [_checkpoint_layer(kind, flags)]
    else:
        layers = read_layers(kind, flags.recipe or "quick")
    recipe = build_recipe(kind, [*layers, flags.overrides])
    if recipe.init is None or flags.resume is not None:
        return recipe

    if not flags.restart and latest_checkpoints(folder / "checkpoints") and folder.read_summary():
        # The run has its own weights by now, and the model that it started from may be gone.
        sizes = {key: value for key, value in _stored_recipe(kind, folder).flat().items() if key.startswith("network.")}
    else:
        config = (describe(load_model(Path(recipe.init))) or {})["config"]
        sizes = {f"network.{key}": value for key, value in config.items() if f"network.{key}" in recipe.flat()}
    # The default recipe takes its sizes from the model. Sizes that the user chose must fit it.
    chosen = flags.overrides if flags.recipe is None else recipe.flat()
    recipe = build_recipe(kind, [*layers, {key: sizes[key] for key in sizes if key not in chosen}, flags.overrides])
    conflicts = [
        f"{key} is {recipe.flat()[key]}, but the model has {size}"
        for key, size in sizes.items()
        if recipe.flat()[key] != size and key not in kind.WITHOUT_WEIGHTS
    ]
    if conflicts:
        raise UserError(f"--init {recipe.init} does not fit the recipe. Set these keys to match:{listed(conflicts)}")
    return recipe


def _checkpoint_layer(kind: type[R], flags: Flags) -> Layer:
    assert flags.resume is not None
    text = read_checkpoint(flags.resume)["notes"].get("recipe")
    if text is None:
        raise UserError(f"{flags.resume} was written by a custom script. To start from its weights, use --init.")
    return parse_layer(kind, text.encode(), str(flags.resume))


def _stored_recipe(kind: type[R], folder: RunFolder) -> R:
    return build_recipe(kind, read_layers(kind, str(folder / "recipe.yaml")))


def _forked(recipe: R, flags: Flags) -> R:
    """A run that goes on from another's checkpoint may change anything that the stored state does not depend on."""
    assert flags.resume is not None
    if flags.resume.resolve().is_relative_to(flags.out.resolve() / "checkpoints"):
        raise UserError(f"--resume needs a new --out. To go on with {flags.out} itself, leave --resume out.")
    stored = build_recipe(type(recipe), [_checkpoint_layer(type(recipe), flags)])
    recipe = continued(recipe, stored)
    fixed = [line for key, line in differences(recipe, stored).items() if recipe.shapes_state(key)]
    if fixed:
        raise UserError(f"{flags.resume} holds other weights or optimisers than this recipe has:{listed(fixed)}")
    if (step := read_checkpoint(flags.resume)["step"]) > (recipe.steps or 0):
        raise UserError(f"{flags.resume} is at step {step}, past this run's {recipe.steps} steps. Raise --steps.")
    return recipe


def _resumed(recipe: R, flags: Flags, folder: RunFolder, resumed_from: str | None) -> R:
    if flags.resume is not None and str(flags.resume.resolve()) != resumed_from:
        raise UserError(f"{folder.path} already holds a run. --resume needs a new --out.")
    stored = _stored_recipe(type(recipe), folder)
    recipe = continued(recipe, stored)
    if changed := differences(recipe, stored):
        raise UserError(
            f"{folder.path} holds a run with another recipe. Choose another --out, or add --restart to move that run "
            f"aside. To continue it, use --recipe {folder / 'recipe.yaml'}. These differ:{listed([*changed.values()])}"
        )
    return recipe


def _prepare_folder(folder: RunFolder, recipe: Recipe, flags: Flags) -> None:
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
