"""What the experiments on single pictures share: their data, their optimisers and their phases."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from ignite.engine import Engine
from torch.optim import Optimizer

from acutance import handlers
from acutance.data.augment import Transform, flip_and_turn, shuffle_colours
from acutance.data.degradations import Degradation
from acutance.data.layouts import find_data
from acutance.data.patches import PatchDataset
from acutance.data.splits import choose_splits
from acutance.data.stills import StillLoader
from acutance.engine import Task
from acutance.engine.soap import SOAP
from acutance.networks.base import ImageNetwork
from acutance.recipes.images import ImageRecipe
from acutance.recipes.shapes import largest_patch
from acutance.runs.run import Data, Run


def load_pictures(
    recipe: ImageRecipe,
    cache_bytes: int,
    training: Degradation,
    scoring: Degradation,
    transforms: Sequence[Transform] = (flip_and_turn,),
) -> Data:
    """`training` and `scoring` make the inputs of sharp-only data. Pairs are used as they are."""
    find = partial(
        find_data,
        blur_folder=recipe.blur_folder,
        folders=recipe.folders,
        scale=recipe.scale,
        stills=True,
        simulated=str(training),
        check_sizes=False,
    )
    splits = choose_splits(recipe, find, partial(find, simulated=str(scoring)))
    if recipe.augment and shuffle_colours not in transforms:
        transforms = (*transforms, shuffle_colours)
    shape: dict[str, Any] = {"scale": recipe.scale, "channels": recipe.channels}
    largest = largest_patch(recipe.shapes)
    patches = PatchDataset(
        splits.train,
        training,
        largest.patch,
        transforms=transforms,
        vary=recipe.augment,
        cache_bytes=cache_bytes,
        phase=largest.phase,
        **shape,
    )
    validation = StillLoader(splits.validation, scoring, max_side=recipe.val_crop, **shape)
    test = StillLoader(splits.test, scoring, **shape)
    report = splits.report + validation.cuts()
    if str(scoring) != str(training) and recipe.val_data is None and any(s.blurred is None for s in splits.validation):
        report.append(f"Validation inputs are {scoring}")
    return Data(patches, validation if splits.validation else None, test if splits.test else None, report)


def prepare_network(run: Run[Any], network: ImageNetwork) -> None:
    # A user's own network has had its start by now, where it knows one.
    if run.recipe.start == "identity" and run.recipe.import_path is None:
        network.start_as_identity()
    run.prepare(network)


def create_phased_trainer(run: Run[Any], task: Task) -> Engine:
    """A trainer with one of the recipe's optimisers for each parameter group, that goes through the recipe's phases."""
    recipe: ImageRecipe = run.recipe
    optimizers = {name: _optimizer(recipe, list(group)) for name, group in task.parameter_groups().items()}
    trainer = run.create_trainer(task, optimizers)
    phases: list[handlers.Phase] = []
    for phase, patch in zip(recipe.phases, recipe.patches, strict=False):
        batch = phase.batch or recipe.batch
        loader = run.training_loader(run.data.train.with_patch(patch), batch)
        name = f"{phase.name or len(phases) + 1} (patch {patch}, batch {batch})"
        phases.append(handlers.Phase(name, round(phase.length), loader=loader, lr=phase.lr))
    if phases:
        handlers.Phases(phases).attach(trainer)
    return trainer


def _optimizer(recipe: ImageRecipe, parameters: list[torch.nn.Parameter]) -> Optimizer:
    if recipe.optimizer == "soap":
        return SOAP(parameters, lr=recipe.lr)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return kind(parameters, lr=recipe.lr, weight_decay=recipe.weight_decay, fused=True)
