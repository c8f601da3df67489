"""Train D2C-SR for super-resolution: python experiments/d2csr.py --nproc 8"""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional as F

from acutance import handlers
from acutance.data.degradations import Bicubic
from acutance.networks import D2CSR
from acutance.recipes.d2csr import D2csrRecipe, Divergence
from acutance.runs.images import create_phased_trainer, load_pictures, prepare_network
from acutance.runs.own_network import own_image_network
from acutance.runs.run import Data, Run
from acutance.runs.standard import fit_with_standard_handlers, perceptual_loss
from acutance.runs.start import start
from acutance.tasks import DivergenceLoss, ImageRestoration, SuperResolution


def load_data(recipe: D2csrRecipe, cache_bytes: int) -> Data:
    return load_pictures(recipe, cache_bytes, training=Bicubic(recipe.scale), scoring=Bicubic(recipe.scale))


def divergence_weight(divergence: Divergence) -> Callable[[int], float]:
    """Switched on for a while in each period, and weaker as the run goes on."""
    is_on = handlers.pulses(divergence.start, divergence.period or 1, divergence.active or 1)
    every = divergence.decay_every
    return lambda step: is_on(step) * divergence.weight * (divergence.decay ** (step // every) if every else 1)


def train(run: Run[D2csrRecipe]) -> None:
    recipe, divergence = run.recipe, run.recipe.divergence
    torch.manual_seed(recipe.seed)
    network = own_image_network(recipe) if recipe.import_path else D2CSR(**recipe.network.sizes())
    prepare_network(run, network)

    if isinstance(network, D2CSR):
        loss = DivergenceLoss(divergence.sibling_margin, divergence.cousin_margin, divergence.sibling_share)
        task: ImageRestoration = SuperResolution(network, loss, perceptual_loss(run))
        trainer = create_phased_trainer(run, task)
        handlers.LossWeightSchedule("divergence", divergence_weight(divergence)).attach(trainer)
    else:
        task = ImageRestoration(network, {"mse": F.mse_loss, **perceptual_loss(run)})
        trainer = create_phased_trainer(run, task)
    fit_with_standard_handlers(run, trainer, task)


def main(argv: Sequence[str] | None = None) -> None:
    start(D2csrRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
