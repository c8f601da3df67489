"""Train the HyTIP video codec: python experiments/hytip.py --nproc 8"""

from collections.abc import Sequence

import torch

from acutance.networks import HyTIP
from acutance.recipes.hytip import HytipRecipe
from acutance.runs.codec import CodecRun, create_phased_trainer, create_task, load_clips
from acutance.runs.run import Run
from acutance.runs.standard import fit_with_standard_handlers, perceptual_loss
from acutance.runs.start import start


def train(run: Run[HytipRecipe]) -> None:
    torch.manual_seed(run.recipe.seed)
    network = HyTIP(**run.recipe.network.model_dump())
    run.prepare(network)

    task = create_task(run.recipe, network, **perceptual_loss(run))
    trainer = create_phased_trainer(run, task)
    fit_with_standard_handlers(run, trainer, task)


def main(argv: Sequence[str] | None = None) -> None:
    start(HytipRecipe, load_clips, train, argv, run_kind=CodecRun)


if __name__ == "__main__":
    main()
