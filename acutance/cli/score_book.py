"""The scores that `evaluate --backfill` has given a run's checkpoints, kept beside them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acutance.files import write_text
from acutance.training.folder import read_record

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
        content = read_record(self.path, SCORES_FORMAT, SCORES_VERSION, "Move it away to score again.")
        return content["sets"] if content else []
