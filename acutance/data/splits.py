"""Deciding what a run trains on, validates on and tests on."""

import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from acutance.data.layouts import DataSet
from acutance.data.scene import Scene, summarise
from acutance.errors import UserError
from acutance.recipes.base import Recipe

Finder = Callable[[str], DataSet]

SCORED_SPLITS = ("val", "test", "all", "train")
_MOST_HELD_OUT = 10


@dataclass(frozen=True)
class Splits:
    train: list[Scene]
    validation: list[Scene]
    test: list[Scene]
    report: list[str]
    """What was found and chosen, for the user."""


def choose_splits(recipe: Recipe, find: Finder, find_scored: Finder | None = None) -> Splits:
    """`find_scored` stands in for `find` on data that is only scored."""
    find_scored = find_scored or find
    data = find(recipe.data)
    report = [f"Data: {recipe.data} ({data.layout})"]
    train = data.first_of("train", "all")
    validation = data.first_of("val", "test")
    if not train:
        raise UserError(f"{recipe.data} has only {' and '.join(data.splits)} data. Name a folder with training data.")
    if recipe.val_data is not None:
        separate = find_scored(recipe.val_data)
        validation = separate.first_of(*SCORED_SPLITS)
        report.append(f"Validation data: {recipe.val_data} ({separate.layout})")
    elif not validation and recipe.validate_every:
        train, validation, held_out = _hold_out(train, recipe.data)
        report.append(f"Held out for validation: {held_out}")
    train = train[: recipe.limit_data]
    validation = validation[: recipe.limit_val] if recipe.validate_every else []
    test = []
    if recipe.test_data is not None:
        separate = find_scored(recipe.test_data)
        test = separate.first_of("test", *SCORED_SPLITS)
        report.append(f"Test data: {recipe.test_data} ({separate.layout})")
    uses = {"Training": train, "Validating": validation, "Testing": test}
    report += [f"{use} on {summarise(scenes)}" for use, scenes in uses.items() if scenes]
    return Splits(train, validation, test, report)


def _hold_out(scenes: list[Scene], path: str) -> tuple[list[Scene], list[Scene], str]:
    """A tenth of the scenes, chosen by name and not by seed, so that runs on one data set can be compared."""
    if len(scenes) > 1:
        count = min(max(1, round(len(scenes) / 10)), _MOST_HELD_OUT)
        chosen = sorted(scenes, key=lambda scene: zlib.crc32(os.fsencode(scene.label)))[:count]
        names = ", ".join(scene.label or scene.sharp.names[0] for scene in chosen)
        return [scene for scene in scenes if scene not in chosen], chosen, names
    (only,) = scenes
    count = len(only.span) // 4
    if not count:
        raise UserError(f"{path} is too little to hold any out for validation. Add --val-data or --validate-every 0.")
    parts = only.span[:-count], only.span[-count:]
    return [replace(only, part=parts[0])], [replace(only, part=parts[1])], f"the only video's last {count} frames"
