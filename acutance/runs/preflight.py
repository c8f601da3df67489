"""The check before the first step: the recipe against the network and the data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from acutance.console import counted
from acutance.data import problems
from acutance.data.header_record import HeaderRecord
from acutance.data.headers import surveying
from acutance.metrics.perceptual import SMALLEST_SIDES, PerceptualDistance
from acutance.metrics.scorer import Scorer, usual_crop
from acutance.networks.own import OwnNetwork
from acutance.recipes.base import Recipe
from acutance.recipes.reading import MISFITS
from acutance.runs.own_network import notes_on_batch_norm, tried_network
from acutance.runs.run import Data

R = TypeVar("R", bound=Recipe)


@dataclass(frozen=True)
class Checked:
    data: Data
    scorer: Scorer
    own_network: OwnNetwork | None
    """A copy to throw away, where the recipe names a user's network."""
    headers: HeaderRecord = field(default_factory=HeaderRecord, repr=False)
    validation_changes: Sequence[str] = ()
    """Since the run that is being resumed last started."""

    def record(self, path: Path) -> None:
        """Store what was read from the files' headers, for the next `check`."""
        self.headers.write(path)


def check(recipe: R, load_data: Callable[[R], Data], processes: int, record: Path | None) -> Checked:
    """Raise one `UserError` with every problem.

    `record` is that of the run that is being resumed, and need not exist. Files that it knows are forgiven damage.
    """
    own, data = None, None
    with problems.together(), surveying(HeaderRecord.read(record)) as survey:
        problems.report(MISFITS, recipe.misfits() + _lpips_misfits(recipe))
        with problems.attempt():
            own = tried_network(recipe, processes)
        with problems.attempt():
            data = load_data(recipe)
        scorer = _checked_scorer(recipe, data)
    assert data is not None
    notes = _large_batches(recipe, len(data.train)) + notes_on_batch_norm(own, recipe, processes) + survey.warnings()
    changes = survey.validation_changes()
    return Checked(replace(data, report=data.report + notes), scorer, own, survey.record(), changes)


def _lpips_misfits(recipe: Recipe) -> list[str]:
    lpips = recipe.lpips
    if lpips.loss_weight and (recipe.smallest_target or math.inf) < (side := SMALLEST_SIDES[lpips.backbone]):
        return [f"LPIPS with {lpips.backbone} needs targets of {side} pixels a side or more. Raise --patch"]
    return []


def _checked_scorer(recipe: Recipe, data: Data | None) -> Scorer:
    lpips, perceptual = recipe.lpips, None
    if (lpips.loss_weight or "lpips" in recipe.metrics) and not _lpips_misfits(recipe):
        with problems.attempt():
            perceptual = PerceptualDistance(lpips.backbone, lpips.weights)
    metrics = list(dict.fromkeys(("psnr", *recipe.metrics)))
    scorer = Scorer(recipe.protocol, metrics, usual_crop(recipe.protocol, recipe.scale, recipe.crop), perceptual)
    for loader in filter(None, (data.validation, data.test) if data else ()):
        with problems.attempt():
            scorer.require_sizes(loader.sizes(), "raise --val-crop, " if loader.cuts() else "")
    return scorer


def _large_batches(recipe: Recipe, samples: int) -> list[str]:
    batch = max((shape.batch for shape in getattr(recipe, "shapes", ())), default=recipe.batch)
    if batch <= samples:
        return []
    return [
        f"Note: a batch of {batch:,} is more than the data's {counted(samples, 'sample')}, so some come in it again"
    ]
