"""Training D2C-SR: two updates a batch, first for the branches and then for their fusion."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.engine import Context, Update
from acutance.losses.pixel import Loss
from acutance.systems.d2csr.network import D2CSR
from acutance.training.tasks import ImageRestoration


class DivergenceLoss:
    """Pushes the errors of four branches apart. Branches 1 and 2 are siblings, as are 3 and 4.

    It is low when, for each ordered pair, the two errors differ by more than the first one's size plus a margin.
    """

    def __init__(self, sibling_margin: float = 2e-5, cousin_margin: float = 5e-5, sibling_share: float = 0.8) -> None:
        parents = torch.arange(4) // 2
        siblings = parents[:, None] == parents
        self._margins = torch.where(siblings, sibling_margin, cousin_margin)
        self._shares = torch.where(siblings, sibling_share, 1.0).fill_diagonal_(0) / 12

    def __call__(self, guesses: Tensor, target: Tensor) -> Tensor:
        """`target` is (batch, 3, height, width), and `guesses` holds the four branches' results for it."""
        errors = (_standardised(guesses) - _standardised(target[None])).abs()
        apart = (errors[:, None] - errors).square().mean(2)
        margins, shares = (table.to(errors, non_blocking=True) for table in (self._margins, self._shares))
        return (shares * (errors.square().mean(1, keepdim=True) - apart + margins).relu()).sum()


class SuperResolution(ImageRestoration):
    """The optimiser `divergence` has the terms `guesses` and `divergence`, and `convergence` has `blend`.

    Like any term, `divergence` has weight 1 until a handler sets it, and the paper's is 2e-5. `more_losses` are
    averaged over the branches.
    """

    def __init__(
        self, network: D2CSR, divergence: Loss | None = None, more_losses: Mapping[str, Loss] | None = None
    ) -> None:
        self._more_losses = more_losses or {}
        super().__init__(network, {"blend": F.mse_loss, **self._more_losses})
        self.network, self._divergence = network, divergence or DivergenceLoss()

    def parameter_groups(self) -> Mapping[str, Iterable[nn.Parameter]]:
        return {name: list(part.parameters()) for name, part in self.network.named_children()}

    def updates(self, batch: Sequence[Tensor], context: Context) -> Iterator[Update]:
        source, target = batch
        branches = self.network.divergence(source)
        targets = target.expand_as(branches)
        terms = {
            "guesses": len(branches) * F.mse_loss(branches, targets),
            "divergence": self._divergence(branches, target),
        }
        terms |= {name: loss(branches.flatten(0, 1), targets.flatten(0, 1)) for name, loss in self._more_losses.items()}
        yield Update({"divergence": terms})

        with torch.no_grad():
            branches = self.network.divergence(source)
        result, weights = self.network.convergence(branches)
        shown = {"input": source, "result": result.detach(), "target": target}
        for name, four in (("branch", branches), ("weight", weights.detach())):
            shown |= {f"{name} {number}": images for number, images in enumerate(four, start=1)}
        yield Update({"convergence": {"blend": F.mse_loss(result, target)}}, images=lambda: shown)


def _standardised(batches: Tensor) -> Tensor:
    """Each batch's grey values in one row, with mean 0 and variance 1. A blank batch gives zeros."""
    grey = batches.mean(2).flatten(1)
    centred = grey - grey.mean(1, keepdim=True)
    return centred * centred.square().mean(1, keepdim=True).clamp(min=1e-10).rsqrt()
