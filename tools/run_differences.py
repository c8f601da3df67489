"""Comparing two run folders in all that a resume must leave as it would have been."""

import json
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any


def logged_step(run: Path) -> int:
    """The last step in the log of a run that may be writing it."""
    try:
        lines = (run / "log.jsonl").read_text().split("\n")[:-1]
    except FileNotFoundError:
        return 0
    return json.loads(lines[-1])["step"] if lines else 0


def differences(run: Path, other: Path) -> list[str]:
    aspects: dict[str, Callable[[Path], Any]] = {
        "models": _models,
        "checkpoints": _checkpoints,
        "log": _log,
        "summary": _summary,
        "TensorBoard": _curves,
        "unfinished files": lambda folder: [path.name for path in folder.rglob(".partial-*")],
    }
    found = (_first_difference(name, read(run), read(other)) for name, read in aspects.items())
    return [difference for difference in found if difference]


def _models(run: Path) -> dict[str, Any]:
    return {path.name: sha256(path.read_bytes()).hexdigest() for path in run.glob("*.safetensors")}


def _checkpoints(run: Path) -> dict[str, Any]:
    """The best ones and the last. Which earlier one stays beside it depends on where the run was stopped."""
    import torch

    folder, kept = run / "checkpoints", ("step", "updates", "modules", "averaged", "optimizers", "loss_scale")
    paths = [*folder.glob("best-*"), max(folder.glob("latest-*.pt"))]
    contents = {path.name: torch.load(path, "cpu", weights_only=True) for path in paths}
    return {name: {key: content[key] for key in kept} for name, content in contents.items()}


def _log(run: Path) -> list[dict[str, Any]]:
    lines = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if not key.startswith("time/")} for line in lines]


def _summary(run: Path) -> dict[str, Any]:
    summary = json.loads((run / "summary.json").read_text())
    return {key: summary.get(key) for key in ("step", "finished", "best", "input", "test", "skipped_updates")}


def _curves(run: Path) -> dict[str, Any]:
    """As TensorBoard's own reader sees them."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    tags = [tag for tag in events.Tags()["scalars"] if not tag.startswith(("time/", "memory/"))]
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in tags}


def _first_difference(where: str, mine: Any, theirs: Any) -> str | None:
    if isinstance(mine, list) and isinstance(theirs, list):
        mine, theirs = dict(enumerate(mine)), dict(enumerate(theirs))
    if isinstance(mine, Mapping) and isinstance(theirs, Mapping):
        shared = (_first_difference(f"{where}/{key}", mine[key], theirs[key]) for key in mine if key in theirs)
        lone = sorted(mine.keys() ^ theirs.keys(), key=str)
        return next(filter(None, shared), f"{where}: only one has {lone}" if lone else None)
    if hasattr(mine, "equal"):
        return None if mine.equal(theirs) else f"{where}: the tensors differ"
    return None if mine == theirs else f"{where}: {mine} against {theirs}"
