"""A run's folder: its files, its lock and its summary."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from acutance.console import say
from acutance.errors import UserError
from acutance.files import is_writable_folder, lock, nearest_existing, remove_partial_files, write_text
from acutance.handlers.checkpoint_folder import latest_checkpoints

RUN_FORMAT, RUN_VERSION = "acutance-run", 1
# The summary marks a folder as a run, so it is written first and moved last.
_ENTRIES = [
    "checkpoints",
    "tensorboard",
    "samples",
    "best.safetensors",
    "last.safetensors",
    "log.jsonl",
    "train.log",
    "headers.json",
    "recipe.yaml",
    "summary.json",
]


def read_record(file: Path, kind: str, version: int, remedy: str, owner: Path | None = None) -> dict[str, Any] | None:
    """One of our JSON files, or None if it is absent. `owner` is what its version speaks for, if more than the file."""
    if not file.is_file():
        return None
    try:
        content = json.loads(file.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict) or content.get("format") != kind:
        raise UserError(f"{file} is damaged, or is another program's. {remedy}")
    if content["version"] != version:
        raise UserError(f"{owner or file} has format version {content['version']}. Upgrade acutance.")
    return content


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, entry: str) -> Path:
        return self.path / entry

    def read_summary(self) -> dict[str, Any] | None:
        """None if the folder holds no run."""
        return read_record(self / "summary.json", RUN_FORMAT, RUN_VERSION, "Choose another folder.", owner=self.path)

    def update_summary(self, **values: Any) -> None:
        summary = self.read_summary() or {"format": RUN_FORMAT, "version": RUN_VERSION}
        write_text(self / "summary.json", json.dumps(summary | values, indent=2) + "\n")

    def has_checkpoints(self) -> bool:
        return bool(latest_checkpoints(self / "checkpoints"))

    def nearest_existing(self) -> Path:
        return nearest_existing(self.path.resolve())

    def require_writable(self) -> None:
        if not is_writable_folder(nearest := self.nearest_existing()):
            raise UserError(f"{nearest} is not a folder that you can write to. Choose another --out.")
        if self.read_summary() is None:
            self.require_room()

    def remove_partial_files(self) -> None:
        remove_partial_files(self.path, *_ENTRIES)
        remove_partial_files(self / "samples", "*.png")

    def require_room(self) -> None:
        """A new run may share its folder with other files, but not replace any."""
        taken = [entry for entry in _ENTRIES if (self / entry).exists()]
        if taken:
            raise UserError(f"{self.path} is not a run, but holds {', '.join(taken)}. Choose another --out.")

    def move_aside(self) -> Path:
        real = self.path.resolve()
        aside = next(path for number in count(1) if not (path := real.with_name(f"{real.name}-old{number}")).exists())
        aside.mkdir()
        for entry in _ENTRIES:
            if (self / entry).exists():
                (self / entry).rename(aside / entry)
        return aside

    @contextmanager
    def locked(self) -> Iterator[None]:
        def refuse() -> None:
            raise UserError(f"Another run is using {self.path}. Wait for it, or choose another --out.")

        self.path.mkdir(parents=True, exist_ok=True)
        with lock(self.path, refuse) as is_held:
            if not is_held:
                say(f"Warning: the file system of {self.path} has no locks. See that no other run uses this folder.")
            yield
