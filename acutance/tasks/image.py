"""Training a network that maps one picture to one picture."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from acutance.engine import Context, Prediction, Update
from acutance.inference.evaluation import Restoration
from acutance.networks.base import ImageNetwork, State

Loss = Callable[[Tensor, Tensor], Tensor]


class ImageRestoration(Restoration):
    """Minimises the weighted sum of `losses`, with the optimiser `network`.

    Batches are `(input, target)`, as (batch, channels, height, width) in 0..1. Validation takes any size.
    """

    def __init__(self, network: ImageNetwork, losses: Mapping[str, Loss]) -> None:
        super().__init__(network)
        self._losses = losses

    def parameter_groups(self) -> Mapping[str, Iterable[nn.Parameter]]:
        return {"network": list(self.modules.parameters())}

    def updates(self, batch: Sequence[Tensor], context: Context) -> Iterator[Update]:
        source, target = batch
        result = self.modules["network"](source)
        shown = {"input": source, "result": result.detach(), "target": target}
        yield Update({"network": self._terms(result, target)}, pictures=lambda: shown)

    def predict(self, batch: Any, state: State | None) -> tuple[Prediction, State | None]:
        if not isinstance(batch, Mapping):
            batch = {"input": batch[0][:, None], "target": batch[1], "names": (), "first": True}
        prediction, _ = super().predict(batch, None)
        return replace(prediction, losses=self._terms(prediction.result, prediction.target)), None

    def _terms(self, result: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {name: loss(result, target) for name, loss in self._losses.items()}
