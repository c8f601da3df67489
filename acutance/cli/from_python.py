"""`evaluate` and `compare` as functions that return plain data. Their keywords are the commands' flags."""

import json
from argparse import Namespace
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Any

from acutance.cli.compare import compared
from acutance.cli.evaluate import evaluated
from acutance.cli.flags import parser_for
from acutance.console import begin_command
from acutance.errors import UserError

PathName = str | PathLike[str]
_DOTTED = {"lpips-backbone": "lpips.backbone", "lpips-weights": "lpips.weights"}


def evaluate(model: PathName, data: PathName, **flags: Any) -> dict[str, Any]:
    """What `acutance evaluate --json` prints. A mistake raises `UserError`.

    Example:
        acutance.evaluate("denoise", "photos", sigma=25, metrics=["psnr"])["mean"]["psnr"]
    """
    if refused := flags.keys() & {"nproc", "backfill"}:
        raise UserError(f"{min(refused)} is only for the command `acutance evaluate`.")
    if isinstance(data, list | tuple) or isinstance(flags.get("sigma"), list | tuple):
        raise UserError("evaluate takes one dataset and one sigma. For several, use acutance.compare.")
    return evaluated(_parsed("evaluate", [model, data], flags))


def compare(models: PathName | Iterable[PathName], data: PathName | Iterable[PathName], **flags: Any) -> dict[str, Any]:
    """What `acutance compare --json` prints. A mistake raises `UserError`.

    Example:
        acutance.compare(["runs/a", "runs/b"], ["Set5", "Set14"], latex="table.tex")
    """
    return compared(_parsed("compare", _several(models), {"data": _several(data), **flags}))[0]


def _parsed(command: str, arguments: list[Any], flags: Mapping[str, Any]) -> Namespace:
    begin_command()
    if others := [one for one in arguments if not isinstance(one, str | PathLike)]:
        raise UserError(f"{command} takes models and data by name or path, and not as a {type(others[0]).__name__}.")
    words = []
    for key, value in flags.items():
        name = _DOTTED.get(dashed := key.replace("_", "-"), dashed)
        if key == "scene_cuts":
            words += ["--no-scene-cuts"] * (not value)
        elif value is None or isinstance(value, bool):
            words += [f"--{name}"] * bool(value)
        elif key == "degradation" and not isinstance(value, str):
            words.append(f"--{name}={json.dumps(value)}")
        elif key == "size" and not isinstance(value, str):
            words.append(f"--{name}={'x'.join(map(str, _several(value)))}")
        else:
            values = [_word(one) for one in _several(value)]
            words += [f"--{name}={values[0]}"] if len(values) == 1 else [f"--{name}", *values]
    return parser_for(command).parse_args([*words, "--", *map(_word, arguments)])


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _word(value: Any) -> str:
    return fspath(value) if isinstance(value, PathLike) else str(value)
