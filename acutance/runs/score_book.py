"""The scores that `evaluate --backfill` has given a run's checkpoints, kept beside them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acutance.errors import UserError
from acutance.files import write_text

SCORES_FORMAT, SCORES_VERSION = "acutance-scores", 1


class ScoreBook:
    """The entries for one set: `conditions` holds the data and everything else that a score depends on."""

    def __init__(self, run: Path, conditions: Mapping[str, Any]) -> None:
        self.path, self._conditions = run / "checkpoints" / "scores.json", dict(conditions)

    def read(self) -> dict[int, dict[str, float]]:
        """Each metric's mean, by step."""
        return {int(step): scores for step, scores in self._own(self._sets())["steps"].items()}

    def add(self, step: int, scores: Mapping[str, float]) -> None:
        sets = self._sets()
        self._own(sets)["steps"].setdefault(str(step), {}).update(scores)
        content = {"format": SCORES_FORMAT, "version": SCORES_VERSION, "sets": sets}
        write_text(self.path, json.dumps(content, indent=2) + "\n")

    def _own(self, sets: list[dict[str, Any]]) -> dict[str, Any]:
        if not any(entry["conditions"] == self._conditions for entry in sets):
            sets.append({"conditions": self._conditions, "steps": {}})
        return next(entry for entry in sets if entry["conditions"] == self._conditions)

    def _sets(self) -> list[dict[str, Any]]:
        if not self.path.exists():
            return []
        try:
            content = json.loads(self.path.read_bytes())
        except ValueError:
            content = None
        if not isinstance(content, dict) or content.get("format") != SCORES_FORMAT:
            raise UserError(f"{self.path} is damaged, or is another program's. Move it away to score again.")
        if content["version"] != SCORES_VERSION:
            raise UserError(f"{self.path} has format version {content['version']}. Upgrade acutance.")
        return content["sets"]
