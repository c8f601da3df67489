"""An experiment's command line. Help and typing mistakes are answered here, before torch is imported."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from acutance.command_line import exit_status
from acutance.errors import UserError
from acutance.models.download import require_present
from acutance.models.named import pending_download
from acutance.recipes.base import SETS, Recipe
from acutance.recipes.checks import refuse_errors
from acutance.recipes.flags import Flags, default_recipe, parse_flags
from acutance.recipes.network import ARCHITECTURE
from acutance.recipes.reading import named_recipes, read_files
from acutance.recipes.request import Request

if TYPE_CHECKING:
    from acutance.data import Data, Survey
    from acutance.training.run import Run

R = TypeVar("R", bound=Recipe)


def main(
    kind: type[R],
    load_data: Callable[[R, Survey], Data],
    train: Callable[[Run[R]], None],
    argv: Sequence[str] | None = None,
    *,
    run_kind: type[Run[R]] | None = None,
) -> None:
    """Read the flags into a recipe of the class `kind`, check everything, and start or resume the run.

    `load_data(recipe, survey)` is called once, and `train(run)` on every process.
    """
    began = time.time()
    _leave_idle_cores()
    with exit_status():
        if not hasattr(kind, "experiment"):
            raise UserError(f'{kind.__name__} needs a name for its runs and recipes, such as experiment = "deblock".')
        is_ours = getattr(train, "__module__", "").startswith("acutance.")
        flags = parse_flags(kind, argv, ("acutance", "train", kind.experiment) if is_ours else ("python", sys.argv[0]))
        _refuse_mistakes(kind, flags)
        from acutance.training.run import Run
        from acutance.training.running import execute

        execute(kind, run_kind or Run, load_data, train, flags, began)


def _leave_idle_cores() -> None:
    """Between operations, torch's threads would spin for milliseconds, on cores that the loader's process needs."""
    has_few = sys.platform == "linux" and len(os.sched_getaffinity(0)) <= 4
    if has_few and "torch" not in sys.modules and "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def _refuse_mistakes(kind: type[Recipe], flags: Flags) -> None:
    is_new = flags.restart or not (flags.out / "checkpoints").exists()
    # Only torch can read the recipe in a checkpoint.
    if is_new and (flags.resume is None or flags.recipe is not None):
        name = flags.recipe or default_recipe(flags.overrides)
        files = read_files(kind, name, architecture=flags.overrides.get(ARCHITECTURE))
        recipe = Request.of(files, flags.overrides).build(kind)
        # A user's own data and phases may have more problems, and the run's check lists them all together.
        brings_more = name not in named_recipes(kind) or flags.overrides.keys() & {*kind.PATHS, "phases", *SETS}
        if not brings_more or (flags.print_config and recipe.init is None):
            refuse_errors(recipe)
        if not flags.print_config and pending_download(recipe.init or ""):
            require_present(_inputs_of(recipe))


def _inputs_of(recipe: Recipe) -> list[Path]:
    values = recipe.flat()
    paths = [values[key] for key in recipe.PATHS if key != "init"]
    paths += [entry.get(side) for key in SETS for entry in values[key] for side in ("path", "inputs")]
    return [Path(path) for path in paths if path not in (None, "builtin")]
