"""acutance models"""

import json
from argparse import Namespace
from typing import Any

from acutance.console import aligned, say
from acutance.models.named import NAMED_MODELS, NamedModel


def run(flags: Namespace) -> None:
    models = [_described(model) for model in NAMED_MODELS.values()]
    if flags.json:
        say(json.dumps({"models": models}), result=True)
        return
    rows = [("name", "task", "size", "licence", "here")]
    for model in models:
        size, here = f"{model['bytes'] / 1e6:.1f} MB", "yes" if model["here"] else "no"
        rows.append((model["name"], model["task"], size, model["licence"], here))
    say(*aligned(rows), result=True)


def _described(model: NamedModel) -> dict[str, Any]:
    is_here = model.file.is_file()
    size = model.download.size if model.download else model.file.stat().st_size
    return {"name": model.name, "task": model.task, "bytes": size, "licence": model.licence, "here": is_here}
