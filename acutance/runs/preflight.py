"""The check before the first step: the recipe against the network and the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from acutance.errors import UserError
from acutance.metrics.perceptual import SMALLEST_SIDES, PerceptualDistance
from acutance.metrics.scorer import Scorer, usual_crop
from acutance.networks.own import OwnNetwork
from acutance.recipes.base import Recipe
from acutance.runs.own_network import tried_network
from acutance.runs.run import Data

R = TypeVar("R", bound=Recipe)


@dataclass(frozen=True)
class Checked:
    data: Data
    scorer: Scorer
    own_network: OwnNetwork | None
    """A copy to throw away, where the recipe names a user's network."""

    def record(self, path: Path) -> None:
        """Store what was read from the files' headers, for the next `check`."""


def check(recipe: R, load_data: Callable[[R], Data], processes: int, record: Path | None) -> Checked:
    """Raise one `UserError` with every problem. `record` is an earlier check's, which need not exist."""
    own = tried_network(recipe)
    data = load_data(recipe)
    return Checked(data, _checked_scorer(recipe, data), own)


def _checked_scorer(recipe: Recipe, data: Data) -> Scorer:
    lpips, perceptual = recipe.lpips, None
    if lpips.loss_weight and (recipe.smallest_target or math.inf) < (side := SMALLEST_SIDES[lpips.backbone]):
        raise UserError(f"LPIPS with {lpips.backbone} needs targets of {side} pixels a side or more. Raise --patch.")
    if lpips.loss_weight or "lpips" in recipe.metrics:
        perceptual = PerceptualDistance(lpips.backbone, lpips.weights)
    metrics = list(dict.fromkeys(("psnr", *recipe.metrics)))
    scorer = Scorer(recipe.protocol, metrics, usual_crop(recipe.protocol, recipe.scale, recipe.crop), perceptual)
    for loader in filter(None, (data.validation, data.test)):
        scorer.require_sizes(loader.sizes(), "raise --val-crop, " if loader.cuts() else "")
    return scorer
