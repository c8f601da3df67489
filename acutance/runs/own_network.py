"""Building the network that a recipe names by its import path, and refusing one that the run could not train."""

from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from acutance.data import problems
from acutance.errors import UserError
from acutance.networks import MTU
from acutance.networks.base import ImageNetwork
from acutance.networks.importing import explain, find_class
from acutance.networks.own import OwnImageNetwork, OwnNetwork, construct
from acutance.networks.trial import settle_shape, try_on
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags
from acutance.recipes.images import ImageRecipe
from acutance.recipes.own_network import ARGUMENTS, IMPORT_PATH
from acutance.recipes.shapes import Shape, unfit_patches
from acutance.recipes.vdblr import VdblrRecipe
from acutance.state_dicts import tensors_of
from acutance.weights import read_own_weights

_MORE_SAMPLES = "Raise --batch, or lower --nproc or --accumulate"


def own_network(recipe: ImageRecipe | VdblrRecipe) -> OwnNetwork:
    assert recipe.import_path is not None
    network = construct(*find_class(recipe.import_path), recipe.flat()[ARGUMENTS])
    if isinstance(recipe, ImageRecipe) and not isinstance(network, OwnImageNetwork):
        raise UserError(
            f"{network.import_path} takes a window of frames, and {recipe.experiment} trains on single pictures. "
            "Train it with vdblr, or derive it from nn.Module."
        )
    settle_shape(network, recipe.channels)
    for key, found, wanted in (("channels", network.channels, recipe.channels), ("scale", network.scale, recipe.scale)):
        if found != wanted:
            flag = f", or set --network.{key} {found}" if f"network.{key}" in recipe.flat() else ""
            raise UserError(
                f"{network.import_path} has {key} {found}, and this {recipe.experiment} recipe has {key} {wanted}. "
                f"Change the network or its network.arguments{flag * ((key, found) != ('scale', 1))}."
            )
    if recipe.start == "identity" and _can_start_as_identity(network):
        try:
            with torch.no_grad():
                network.module.start_as_identity()  # type: ignore[operator]
        except Exception as error:  # The user's code can raise anything.
            raise UserError(f"start_as_identity of {network.import_path} fails with {explain(error)}.") from error
    return network


def own_image_network(recipe: ImageRecipe) -> OwnImageNetwork:
    network = own_network(recipe)
    assert isinstance(network, OwnImageNetwork)
    return network


def window_of(recipe: VdblrRecipe) -> int:
    """How many frames the network sees. A user's that cannot be built does not keep the data from being checked."""
    with problems.attempt():
        if recipe.import_path:
            return own_network(recipe).window
    return MTU.window


def tried_network(recipe: Recipe, processes: int = 1) -> OwnNetwork | None:
    """A copy to throw away, that has run as training will run it. None where the network is one of ours."""
    if recipe.import_path is None or not isinstance(recipe, ImageRecipe | VdblrRecipe):
        return None
    network, name = own_network(recipe).train(), recipe.import_path
    with problems.together():
        problems.report(f"{name} cannot be trained. Set --patch:", unfit_patches(recipe.shapes, network.multiple))
        problems.report(
            f"A model file holds only tensors, and these of {name} are none. Make them buffers:",
            (key for key, value in tensors_of(network).items() if not isinstance(value, Tensor)),
        )
        fitting = [shape for shape in recipe.shapes if shape.patch % network.multiple == 0]
        trials = {(shape.patch, min(2, _fewest(shape, recipe, processes))): shape for shape in fitting}
        for number, ((_, samples), shape) in enumerate(sorted(trials.items())):
            # The smallest patch shows whether anything learns. A large one's graph may not fit in memory here.
            with torch.set_grad_enabled(number == 0), problems.attempt():
                result = _try_training(network, shape, samples, recipe, processes)
                if number == 0 and result is not None and not result.requires_grad:
                    raise UserError(
                        f"{name} has nothing to learn: its result depends on no parameter that needs a gradient."
                    )
    return network


def notes_on_batch_norm(network: OwnNetwork | None, recipe: Recipe, processes: int) -> list[str]:
    """Over whole feature maps, it does run on one sample, but as an instance norm."""
    if network is None or not isinstance(recipe, ImageRecipe | VdblrRecipe):
        return []
    is_alone = any(_fewest(shape, recipe, processes) == 1 for shape in recipe.shapes)
    if is_alone and any(isinstance(module, _BatchNorm) for module in network.modules()):
        return [f"Note: the batch norms of {network.import_path} will see one sample at a time. {_MORE_SAMPLES}."]
    return []


def _fewest(shape: Shape, recipe: Recipe, processes: int) -> int:
    """Samples in the smallest part of the smallest share. A process with no share runs one stand-in."""
    return max(1, shape.batch // processes // recipe.accumulate)


def _try_training(network: OwnNetwork, shape: Shape, samples: int, recipe: Recipe, processes: int) -> Tensor | None:
    try:
        return try_on(network, shape.patch, shape.patch, batch=samples)
    except UserError as error:
        failure = str(error)
    heading = "In training mode, the network fails. Mend it, or change --patch or --batch:"
    if samples == 1:
        with suppress(UserError):
            try_on(network, shape.patch, shape.patch, batch=2)
            heading = f"In training mode, the network needs two samples at a time, as batch norm may. {_MORE_SAMPLES}:"
            split = f"--nproc {processes} and --accumulate {recipe.accumulate}"
            failure = f"a batch of {shape.batch} with {split} leaves one, and {failure}"
    problems.report(heading, [shape.about(failure)])
    return None


def require_fit(network: OwnNetwork | None, source: Path | str | None) -> None:
    """Unlike ours, a user's class can change while its recipe stays the same."""
    if network is not None and source is not None:
        read_own_weights(Path(source)).load_into(network)


def notes_on(network: OwnNetwork, recipe: Recipe, flags: Flags) -> list[str]:
    """Lines for the user about settings that have no effect on their network."""
    name, notes = network.import_path, []
    if recipe.flat()["start"] == "identity" and recipe.init is None and not _can_start_as_identity(network):
        notes.append(f"Note: {name} has no start_as_identity method, so it starts as its constructor left it.")
    shared = (IMPORT_PATH, ARGUMENTS, "network.scale", "network.channels")
    if unused := [key for key in flags.overrides if key.startswith("network.") and key not in shared]:
        notes.append(f"Note: {name} is built from {ARGUMENTS} alone, without {', '.join(unused)}.")
    return notes


def _can_start_as_identity(network: OwnNetwork) -> bool:
    method = getattr(type(network.module), "start_as_identity", None)
    return method not in (None, ImageNetwork.start_as_identity)
