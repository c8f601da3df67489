"""Which recipe a command means, given its flags, the model that it starts from, and the run already stored."""

from pathlib import Path
from typing import TypeVar

from acutance.errors import UserError, listed
from acutance.own_weights import OwnWeights
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags, default_recipe
from acutance.recipes.own_network import ARGUMENTS, IMPORT_PATH
from acutance.recipes.reading import Layer, build_recipe, parse_layer, read_layers
from acutance.runs.folder import RunFolder
from acutance.runs.resuming import continued, differences
from acutance.weights import load_unless_own, read_checkpoint, read_own_weights

R = TypeVar("R", bound=Recipe)


def asked_recipe(kind: type[R], flags: Flags, folder: RunFolder) -> R:
    """The named recipe with the flags on top, and the sizes of an `--init` model.

    Its import path comes from the flags or from `--recipe`, and never from a model, a checkpoint or the run folder.
    """
    if flags.resume is not None and flags.recipe is None:
        outlived = has_outlived_its_source(flags)
        layers = read_layers(kind, str(folder / "recipe.yaml")) if outlived else [_checkpoint_layer(kind, flags)]
        if (stored := build_recipe(kind, layers).import_path) and IMPORT_PATH not in flags.overrides:
            raise UserError(
                f"{flags.resume} holds a network that is not one of ours, and a file never chooses what is imported. "
                f"If you trust that code, add --network {stored}"
            )
    else:
        layers = read_layers(
            kind, flags.recipe or default_recipe(kind, flags.overrides), edition=_edition(kind, flags, folder)
        )
    recipe = build_recipe(kind, [*layers, flags.overrides])
    if recipe.init is None or flags.resume is not None:
        return recipe

    if not flags.restart and folder.has_checkpoints() and folder.read_summary():
        # The run has its own weights by now, and the model that it started from may be gone.
        sizes = {key: value for key, value in _stored_recipe(kind, folder).flat().items() if key.startswith("network.")}
    else:
        sizes = _sizes_of_model(recipe, Path(recipe.init))
    sizes.pop(IMPORT_PATH, None)
    arguments = sizes.pop(ARGUMENTS, None)
    if arguments and recipe.import_path and not recipe.flat()[ARGUMENTS]:
        layers.append({IMPORT_PATH: recipe.import_path, ARGUMENTS: arguments})
    # The default recipe takes its sizes from the model. Sizes that the user chose must fit it.
    chosen = flags.overrides if flags.recipe is None else recipe.flat()
    recipe = build_recipe(kind, [*layers, {key: sizes[key] for key in sizes if key not in chosen}, flags.overrides])
    free = {*kind.WITHOUT_WEIGHTS, *flags.overrides.keys() & kind.ASSUMED}
    conflicts = [
        f"{key} is {recipe.flat()[key]}, but the model has {size}"
        for key, size in sizes.items()
        if recipe.flat()[key] != size and key not in free
    ]
    if conflicts:
        raise UserError(f"--init {recipe.init} does not fit the recipe. Set these keys to match:{listed(conflicts)}")
    return recipe


def _edition(kind: type[R], flags: Flags, folder: RunFolder) -> object:
    """A run goes on with the edition of a named recipe that it began with."""
    if "edition" in flags.overrides:
        return flags.overrides["edition"]
    if not flags.restart and (folder / "recipe.yaml").is_file() and folder.read_summary():
        return _stored_recipe(kind, folder).edition
    return _checkpoint_layer(kind, flags).get("edition", 1) if flags.resume else None


def has_outlived_its_source(flags: Flags) -> bool:
    """Whether a run has checkpoints of its own, and the one that `--resume` names has been pruned since."""
    if flags.resume is None or flags.resume.exists() or flags.restart:
        return False
    folder = RunFolder(flags.out)
    return folder.has_checkpoints() and (folder.read_summary() or {}).get("resumed_from") == str(flags.resume.resolve())


def _sizes_of_model(recipe: Recipe, path: Path) -> Layer:
    if recipe.import_path is not None:
        own = read_own_weights(path)
        shape = {ARGUMENTS: own.arguments, "network.scale": own.scale, "network.channels": own.channels}
        return {key: value for key, value in shape.items() if value and key in recipe.flat()}
    if isinstance(network := load_unless_own(path), OwnWeights):
        if IMPORT_PATH in recipe.flat():
            raise network.unnamed()
        raise UserError(f"--init {path} holds a user's own network, and {recipe.experiment} trains only ours.")
    if recipe.ARCHITECTURES and network.architecture not in recipe.ARCHITECTURES:
        raise UserError(
            f"--init {path} holds a network of the kind {network.architecture}, and {recipe.experiment} trains "
            f"{' or '.join(recipe.ARCHITECTURES)}. Name another model, or another experiment."
        )
    config = {"architecture": network.architecture, **network.config}
    sizes = {f"network.{key}": tuple(value) if isinstance(value, list) else value for key, value in config.items()}
    return {key: value for key, value in sizes.items() if key in recipe.flat()}


def _checkpoint_layer(kind: type[R], flags: Flags) -> Layer:
    assert flags.resume is not None
    text = read_checkpoint(flags.resume)["notes"].get("recipe")
    if text is None:
        raise UserError(f"{flags.resume} was written by a custom script. To start from its weights, use --init.")
    return parse_layer(kind, text.encode(), str(flags.resume))


def _stored_recipe(kind: type[R], folder: RunFolder) -> R:
    return build_recipe(kind, read_layers(kind, str(folder / "recipe.yaml")))


def forked_recipe(recipe: R, flags: Flags) -> R:
    """A run that goes on from another's checkpoint may change anything that the stored state does not depend on."""
    assert flags.resume is not None
    if flags.resume.resolve().is_relative_to(flags.out.resolve() / "checkpoints"):
        raise UserError(f"--resume needs a new --out. To go on with {flags.out} itself, leave --resume out.")
    stored = build_recipe(type(recipe), [_checkpoint_layer(type(recipe), flags)])
    recipe = continued(recipe, stored)
    fixed = [line for key, line in differences(recipe, stored).items() if recipe.shapes_state(key)]
    if recipe.import_path and stored.import_path:
        # The user's code may have moved. Whether the weights fit is tried on the network itself.
        fixed = [line for line in fixed if not line.startswith("network.")]
    if fixed:
        raise UserError(f"{flags.resume} holds other weights or optimisers than this recipe has:{listed(fixed)}")
    # Refuses weights that do not fit their own description, while there is no run folder yet.
    load_unless_own(flags.resume)
    if (step := read_checkpoint(flags.resume)["step"]) > (recipe.steps or 0):
        raise UserError(f"{flags.resume} is at step {step}, past this run's {recipe.steps} steps. Raise --steps.")
    return recipe


def resumed_recipe(recipe: R, flags: Flags, folder: RunFolder, resumed_from: str | None) -> R:
    """A run that goes on in its own folder may change nothing that it learns from."""
    if flags.resume is not None and str(flags.resume.resolve()) != resumed_from:
        raise UserError(f"{folder.path} already holds a run. --resume needs a new --out.")
    stored = _stored_recipe(type(recipe), folder)
    recipe = continued(recipe, stored)
    if changed := differences(recipe, stored):
        imports = f", which imports {stored.import_path}" if stored.import_path else ""
        raise UserError(
            f"{folder.path} holds a run with another recipe. Choose another --out, or add --restart to move that run "
            f"aside. To continue it, use --recipe {folder / 'recipe.yaml'}{imports}. "
            f"These differ:{listed([*changed.values()])}"
        )
    return recipe
