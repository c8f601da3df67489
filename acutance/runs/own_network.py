"""Building the network that a recipe names by its import path, and refusing one that the run could not train."""

from pathlib import Path

import torch
from torch import Tensor

from acutance.errors import UserError
from acutance.networks.base import ImageNetwork
from acutance.networks.importing import explain, find_class
from acutance.networks.own import OwnImageNetwork, OwnNetwork, construct
from acutance.networks.trial import settle_shape, try_on
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags
from acutance.recipes.images import ImageRecipe
from acutance.recipes.own_network import ARGUMENTS, IMPORT_PATH
from acutance.recipes.settings import require_multiple
from acutance.recipes.vdblr import VdblrRecipe
from acutance.state_dicts import tensors_of
from acutance.weights import read_own_weights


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


def tried_network(recipe: Recipe) -> OwnNetwork | None:
    """A copy to throw away, that has run as training will run it. None where the network is one of ours."""
    if recipe.import_path is None or not isinstance(recipe, ImageRecipe | VdblrRecipe):
        return None
    network, name = own_network(recipe), recipe.import_path
    try:
        for patch in recipe.patches:
            require_multiple(patch, network.multiple, "patch")
    except ValueError as error:
        raise UserError(f"{name} cannot be trained: {error}. Set --patch.") from None
    if others := [key for key, value in tensors_of(network).items() if not isinstance(value, Tensor)]:
        raise UserError(f"A model file holds only tensors, and {others[0]} of {name} is none. Make it a buffer.")
    side = min(recipe.patches)
    try:
        result = try_on(network.train(), side, side, batch=min(2, recipe.batch))
    except UserError as error:
        raise UserError(f"In training mode, {error} Mend the network, or change --patch or --batch.") from error
    if not result.requires_grad:
        raise UserError(f"{name} has nothing to learn: its result depends on no parameter that needs a gradient.")
    return network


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
