"""Train the Restormer denoiser: python experiments/restormer.py --nproc 8"""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from acutance import handlers
from acutance.data.degradations import GaussianNoise
from acutance.networks import Restormer
from acutance.recipes.restormer import RestormerRecipe
from acutance.runs.images import create_phased_trainer, load_pictures, prepare_network
from acutance.runs.own_network import own_image_network
from acutance.runs.run import Data, Run
from acutance.runs.standard import fit_with_standard_handlers, perceptual_loss
from acutance.runs.start import start
from acutance.tasks import ImageRestoration


def load_data(recipe: RestormerRecipe, cache_bytes: int) -> Data:
    noise = GaussianNoise(recipe.sigmas, between=recipe.sigma_is_range)
    return load_pictures(recipe, cache_bytes, training=noise, scoring=GaussianNoise([recipe.scored_sigma]))


def train(run: Run[RestormerRecipe]) -> None:
    recipe = run.recipe
    torch.manual_seed(recipe.seed)
    network = own_image_network(recipe) if recipe.import_path else Restormer(**recipe.network.sizes())
    network.trained_for = {"sigma": recipe.scored_sigma}
    prepare_network(run, network)

    task = ImageRestoration(network, {"l1": F.l1_loss, **perceptual_loss(run)})
    trainer = create_phased_trainer(run, task)
    handlers.Mixup(recipe.mixup.alpha, recipe.mixup.probability, seed=recipe.seed).attach(trainer)
    fit_with_standard_handlers(run, trainer, task)


def main(argv: Sequence[str] | None = None) -> None:
    start(RestormerRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
