"""Scoring a network on whole pictures and videos, beside the untouched input."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from acutance.data.stills import StillLoader
from acutance.data.videos import VideoLoader
from acutance.engine import Prediction, create_evaluator
from acutance.engine.contact import gather
from acutance.files import natural_order
from acutance.inference.tiler import Grid, Tiler
from acutance.media.bicubic import enlarge
from acutance.media.pixels import bits_of, to_pixels, to_tensor
from acutance.metrics.scorer import Scorer
from acutance.networks.base import RestorationNetwork, State

ScoredLoader = VideoLoader | StillLoader


class Restoration:
    """Predicts the batches of a `ScoredLoader`. The state restarts at each video, or at each frame if `stateless`."""

    def __init__(self, network: RestorationNetwork, *, stateless: bool = False) -> None:
        self.modules = nn.ModuleDict({"network": network})
        self._network, self._stateless = network, stateless

    def predict(self, batch: Mapping[str, Any], state: State | None) -> tuple[Prediction, State | None]:
        window, target = to_tensor(batch["input"]), to_tensor(batch["target"])
        result, state = self._network.restore(window, None if batch["first"] or self._stateless else state)
        return Prediction(result, target, _untouched(window, target), batch["names"]), state


class TiledRestoration:
    """`Restoration` as `acutance restore` does it: within a memory budget, and with grey kept grey.

    The tiler chooses the precision, so the evaluator's is fp32. Targets stay integers, which tells their depth.
    """

    def __init__(self, tiler: Tiler, *, stateless: bool = False) -> None:
        self.modules = nn.ModuleDict({"network": tiler.network})
        self._tiler, self._stateless = tiler, stateless

    def predict(self, batch: Mapping[str, Any], state: Grid | None) -> tuple[Prediction, Grid | None]:
        window, target = batch["input"], batch["target"].movedim(-1, 1)
        frames = (window.movedim(2, -1) if window.is_floating_point() else window)[0].unbind()
        grid = None if batch["first"] or self._stateless else state
        result, grid = self._tiler.restore(frames, grid, torch.float32, window.device, self._stateless)
        middle = to_tensor(window[:, len(frames) // 2, None])
        return Prediction(result.movedim(-1, 0)[None], target, _untouched(middle, target), batch["names"]), grid


@dataclass(frozen=True)
class Report:
    protocol: str
    mean: dict[str, float]
    input: dict[str, float]
    items: list[dict[str, Any]]
    crop: int = 0

    def as_json(self) -> str:
        """Without a crop of 0, or an input that there was none of."""
        return json.dumps({key: value for key, value in asdict(self).items() if value})


def evaluate(
    restoration: Restoration | TiledRestoration,
    loader: ScoredLoader,
    protocol: Scorer | str,
    precision: str,
    on_frame: Callable[[Mapping[str, Any]], None] = lambda output: None,
    attach: Callable[[Engine], None] = lambda evaluator: None,
) -> Report:
    """Score every frame. Each process does its share, and all get the whole report. `attach` may add handlers."""
    scorer = Scorer(protocol) if isinstance(protocol, str) else protocol
    evaluator = create_evaluator(restoration, precision=precision)
    rows: list[tuple[str, dict[str, float], dict[str, float]]] = []

    @evaluator.on(Events.ITERATION_COMPLETED)
    def score(engine: Engine) -> None:
        output: Any = engine.state.output
        result, untouched = (scorer.one(output[key], output["y"]) for key in ("y_pred", "x"))
        rows.append((output["names"][0], result, untouched))
        on_frame(output)

    attach(evaluator)
    evaluator.run(loader)
    names, results, inputs = zip(*sorted(gather(rows), key=lambda row: natural_order(row[0])), strict=True)
    items = [{"name": name, **scores} for name, scores in zip(names, results, strict=True)]
    return Report(scorer.protocol, mean_of(results), mean_of(inputs), items, scorer.crop)


def score_input(loader: ScoredLoader, protocol: Scorer | str) -> dict[str, float]:
    """What a network that changes nothing would score."""
    scorer = Scorer(protocol) if isinstance(protocol, str) else protocol
    pairs = ((to_tensor(batch["input"]), to_tensor(batch["target"])) for batch in loader)
    return mean_of(gather([scorer.one(_untouched(window, target), target) for window, target in pairs]))


def mean_of(rows: Iterable[Mapping[str, float]]) -> dict[str, float]:
    rows = list(rows)
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def _untouched(window: Tensor, target: Tensor) -> Tensor:
    """The middle frame. One smaller than its target is enlarged by MATLAB's bicubic, the usual baseline."""
    frame = window[:, window.shape[1] // 2]
    scale = target.shape[-1] // frame.shape[-1]
    if scale == 1:
        return frame
    return to_tensor(np.stack([enlarge(levels, scale) for levels in to_pixels(frame, bits_of(target))])).to(frame)
