"""A folder of runs as one table, for `info`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from acutance.console import aligned
from acutance.errors import UserError
from acutance.files import natural_order
from acutance.metrics.scorer import describe_protocol, digits_of
from acutance.recipes.values import load_yaml, read_value
from acutance.training.folder import RunFolder

_LONGEST_VALUE = 40


def runs_in(folder: Path) -> list[dict[str, Any]]:
    """Two levels deep. Each has the recipe keys in which it differs from others of its experiment."""
    files = (file for depth in ("*", "*/*") for file in folder.glob(f"{depth}/recipe.yaml"))
    paths = sorted((file.parent for file in files if RunFolder(file.parent).holds_a_run()), key=natural_order)
    recipes = [_recipe_of(path) for path in paths]
    runs = []
    for path, recipe in zip(paths, recipes, strict=True):
        alike = [other for other in recipes if other.get("experiment") == recipe.get("experiment")]
        # A key that an older release did not write is no difference.
        differing = {key: value for key, value in recipe.items() if any(one.get(key, value) != value for one in alike)}
        summary = RunFolder(path).read_summary() or {}
        state = "damaged" if not summary else "finished" if summary["finished"] else "unfinished"
        known = {key: summary.get(key) for key in ("experiment", "step", "steps", "best", "protocol", "crop")}
        runs.append({"run": str(path.relative_to(folder)), "state": state, **known, "recipe": differing})
    return runs


def run_table(runs: list[dict[str, Any]]) -> list[str]:
    keys = list(dict.fromkeys(key for run in runs for key in run["recipe"]))
    rows = [["run", "experiment", "state", "step", "best", *keys]]
    for run in runs:
        step = "" if run["step"] is None else f"{run['step']:,}/{run['steps']:,}"
        values = (_shortened(run["recipe"].get(key, "")) for key in keys)
        rows.append([run["run"], run["experiment"] or "", run["state"], step, _best(run), *values])
    return aligned(rows)


def _best(run: Mapping[str, Any]) -> str:
    if not run["best"]:
        return ""
    name = list(run["best"])[1]
    protocol = describe_protocol(run["protocol"], run["crop"] or 0).replace(" protocol", "")
    return f"{name} {run['best'][name]:.{digits_of(name)}f} ({protocol}) at {run['best']['step']:,}"


def _shortened(value: object) -> str:
    """Paths and lists tend to differ at their ends."""
    text = str(value).replace("'", "")
    return text if len(text) <= _LONGEST_VALUE else f"...{text[3 - _LONGEST_VALUE :]}"


def _recipe_of(run: Path) -> dict[str, Any]:
    try:
        return dict(_dotted("", load_yaml((run / "recipe.yaml").read_bytes(), str(run))))
    except UserError:
        return {}


def _dotted(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _dotted(f"{key}.{name}".lstrip("."), inner)
    elif key:
        yield key, read_value(value, Any, key)
