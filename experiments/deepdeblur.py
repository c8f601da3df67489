"""Train a coarse-to-fine deblurrer, MSResNet or SRN: python experiments/deepdeblur.py --nproc 8"""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from acutance.data.augment import NoisyInput, ScaleSaturation, Transform, flip_and_turn, shuffle_colours
from acutance.data.degradations import CameraShake
from acutance.networks import SRN, MSResNet
from acutance.networks.multiscale import MultiScaleNetwork
from acutance.recipes.deepdeblur import DeepDeblurRecipe
from acutance.runs.images import create_phased_trainer, load_pictures, prepare_network
from acutance.runs.own_network import own_image_network
from acutance.runs.run import Data, Run
from acutance.runs.standard import fit_with_standard_handlers, perceptual_loss
from acutance.runs.start import start
from acutance.tasks import ImageRestoration, MultiScaleDeblurring


def load_data(recipe: DeepDeblurRecipe, cache_bytes: int) -> Data:
    shake = recipe.shake
    training, scoring = CameraShake(shake.min_speed, shake.max_speed), CameraShake(shake.val_speed, shake.val_speed)
    transforms: list[Transform] = [
        flip_and_turn,
        shuffle_colours,
        ScaleSaturation(recipe.saturation),
        NoisyInput(recipe.noise),
    ]
    return load_pictures(recipe, cache_bytes, training, scoring, transforms)


def train(run: Run[DeepDeblurRecipe]) -> None:
    recipe = run.recipe
    torch.manual_seed(recipe.seed)
    kind = SRN if recipe.network.architecture == "srn" else MSResNet
    network = own_image_network(recipe) if recipe.import_path else kind(**recipe.network.sizes())
    network.trained_for = {"shake": recipe.shake.val_speed}
    prepare_network(run, network)

    loss = F.mse_loss if recipe.loss == "mse" else F.l1_loss
    if isinstance(network, MultiScaleNetwork):
        task: ImageRestoration = MultiScaleDeblurring(network, loss, perceptual_loss(run))
    else:
        task = ImageRestoration(network, {recipe.loss: loss, **perceptual_loss(run)})
    fit_with_standard_handlers(run, create_phased_trainer(run, task), task)


def main(argv: Sequence[str] | None = None) -> None:
    start(DeepDeblurRecipe, load_data, train, argv)


if __name__ == "__main__":
    main()
