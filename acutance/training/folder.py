"""A run's folder: its files, its lock and its summary."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any
from zlib import crc32

from acutance.console import say
from acutance.errors import DamagedFile, UserError
from acutance.files import is_writable_folder, lock, nearest_existing, remove_partial_files, write_text
from acutance.models.checkpoint_folder import stored_checkpoints
from acutance.models.files import step_of_model
from acutance.models.named import RUN_MODELS

RUN_FORMAT, RUN_VERSION = "acutance-run", 1
_ALWAYS_SUMMARISED = {"experiment", "step", "steps", "finished", "protocol", "best", "input", "seconds"}
# The summary is written first and moved last, so that a folder is known as a run whenever a kill comes.
_ENTRIES = [
    "checkpoints",
    "tensorboard",
    "samples",
    *RUN_MODELS,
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
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != kind or "version" not in content:
        raise DamagedFile(f"{file} is damaged, or is another program's. {remedy}", file)
    if content["version"] != version:
        raise UserError(f"{owner or file} has format version {content['version']}. Upgrade acutance.")
    return content


@dataclass(frozen=True)
class RunFolder:
    path: Path
    _last_summary: dict[str, Any] = field(default_factory=dict, compare=False)
    """Stands in if the file is lost during the run."""

    def __truediv__(self, entry: str) -> Path:
        return self.path / entry

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def read_summary(self) -> dict[str, Any] | None:
        """None if it is absent or damaged."""
        try:
            summary = read_record(self / "summary.json", RUN_FORMAT, RUN_VERSION, "", owner=self.path)
        except DamagedFile:
            return None
        if summary is None or not summary.keys() >= _ALWAYS_SUMMARISED:
            return None
        stored = summary.pop("checksum", None)
        return summary if stored in (None, _checksum(json.dumps(summary).encode())) else None

    def update_summary(self, **values: Any) -> None:
        self._last_summary.update((self.read_summary() or {}) | values)
        summary = {"format": RUN_FORMAT, "version": RUN_VERSION, **self._last_summary}
        summary["checksum"] = _checksum(json.dumps(summary).encode())
        write_text(self / "summary.json", json.dumps(summary, indent=2) + "\n")

    def checksums(self) -> dict[str, str | None]:
        """Of the files that have none of their own."""
        files = {name: self / name for name in ("recipe.yaml", "log.jsonl")}
        return {name: _checksum(file.read_bytes()) if file.is_file() else None for name, file in files.items()}

    def holds_a_run(self) -> bool:
        """Or what is left of one."""
        if self.read_summary() is not None or stored_checkpoints(self / "checkpoints"):
            return True
        has_model = any(step_of_model(self / name) is not None for name in RUN_MODELS)
        return has_model or all((self / name).is_file() for name in ("recipe.yaml", "train.log"))

    def require_writable(self) -> None:
        if not is_writable_folder(nearest := nearest_existing(self.path.resolve())):
            raise UserError(f"{nearest} is not a folder that you can write to. Choose another --out.")
        if not self.holds_a_run():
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


def _checksum(content: bytes) -> str:
    return f"{crc32(content):08x}"
