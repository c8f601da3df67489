"""Scoring a network on whole videos, beside the untouched input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor, nn

from acutance.data.videos import VideoLoader
from acutance.engine import Prediction, create_evaluator
from acutance.engine.replicas import gather
from acutance.files import natural_order
from acutance.media.pixels import to_tensor
from acutance.metrics.protocols import prepare
from acutance.metrics.scores import SCORES
from acutance.networks.base import RestorationNetwork, State


class Restoration:
    """Predicts the batches of a `VideoLoader`. The state restarts at each video, or at each frame if `stateless`."""

    def __init__(self, network: RestorationNetwork, *, stateless: bool = False) -> None:
        self.modules = nn.ModuleDict({"network": network})
        self._network, self._stateless = network, stateless

    def predict(self, batch: Mapping[str, Any], state: State | None) -> tuple[Prediction, State | None]:
        window = to_tensor(batch["input"])
        result, state = self._network.restore(window, None if batch["first"] or self._stateless else state)
        return Prediction(result, to_tensor(batch["target"]), window[:, window.shape[1] // 2], batch["names"]), state


@dataclass(frozen=True)
class Report:
    protocol: str
    mean: dict[str, float]
    input: dict[str, float]
    items: list[dict[str, Any]]


def evaluate(
    restoration: Restoration,
    loader: VideoLoader,
    protocol: str,
    precision: str,
    on_frame: Callable[[Mapping[str, Any]], None] = lambda output: None,
) -> Report:
    """Score every frame. Each process does its share, and all get the whole report."""
    evaluator = create_evaluator(restoration, precision=precision)
    rows: list[tuple[str, dict[str, float], dict[str, float]]] = []

    @evaluator.on(Events.ITERATION_COMPLETED)
    def score(engine: Engine) -> None:
        output: Any = engine.state.output
        result, untouched = (_scores(output[key], output["y"], protocol) for key in ("y_pred", "x"))
        rows.append((output["names"][0], result, untouched))
        on_frame(output)

    evaluator.run(loader)
    names, results, inputs = zip(*sorted(gather(rows), key=lambda row: natural_order(row[0])), strict=True)
    items = [{"name": name, **scores} for name, scores in zip(names, results, strict=True)]
    return Report(protocol, _mean(results), _mean(inputs), items)


def score_input(loader: VideoLoader, protocol: str) -> dict[str, float]:
    """What a network that changes nothing would score."""
    pairs = ((batch["input"][:, loader.window // 2], batch["target"]) for batch in loader)
    return _mean(gather([_scores(to_tensor(source), to_tensor(target), protocol) for source, target in pairs]))


def _scores(result: Tensor, reference: Tensor, protocol: str) -> dict[str, float]:
    pair = prepare(result, reference, protocol)
    return {name: score(*pair).item() for name, score in SCORES.items()}


def _mean(rows: Any) -> dict[str, float]:
    return {name: fmean(row[name] for row in rows) for name in SCORES}
