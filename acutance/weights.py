"""Saving and loading models: our model files, our checkpoints, and the authors' checkpoints. None can run code."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_type_hints

import safetensors
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn

from acutance import model_bytes
from acutance.console import say_once
from acutance.errors import DamagedFile, UserError, listed
from acutance.files import whole_file
from acutance.named_models import named_model, offer_names
from acutance.networks import ARCHITECTURES, HyTIP, RestorationNetwork
from acutance.networks.importing import NetworkName
from acutance.own_weights import OwnWeights
from acutance.pickles import read_pickled
from acutance.state_dicts import check_fit, load_tensors, read_trained_for, tensors_of
from acutance.weight_search import candidates, choose

MODEL_FORMAT, MODEL_VERSION = "acutance-model", 1
CHECKPOINT_FORMAT, CHECKPOINT_VERSION = "acutance-checkpoint", 1
_TRAINING_STATE = (
    *("step", "epoch_length", "updates", "skipped_updates", "network", "modules"),
    *("optimizers", "loss_scale", "handlers", "notes"),
)

Network = RestorationNetwork | HyTIP
_NETWORKS: dict[str, type[Network]] = {**ARCHITECTURES, HyTIP.architecture: HyTIP}


def describe(network: nn.Module | None) -> dict[str, Any] | None:
    """What it takes to build a network again. None for a plain module."""
    network = getattr(network, "_orig_mod", network)
    if isinstance(network, Network):
        trained_for = {**network.trained_for} if isinstance(network, RestorationNetwork) else {}
        name = getattr(network, "architecture", type(network).__name__)
        return {"architecture": name, "config": network.config, "trained_for": trained_for}
    return None


def save_model(network: nn.Module, path: Path, step: int, tensors: Mapping[str, Tensor] | None = None) -> None:
    """`tensors` are stored in place of the network's own, as a moving average's are."""
    name = type(getattr(network, "_orig_mod", network)).__name__
    description = describe(network) or {"architecture": name, "config": {}}
    with whole_file(path) as unfinished:
        unfinished.write_bytes(model_content(description, tensors or tensors_of(network), step))


def model_content(description: Mapping[str, Any], tensors: Mapping[str, Tensor], step: int) -> bytes:
    metadata = {
        "format": MODEL_FORMAT,
        "version": str(MODEL_VERSION),
        "architecture": description["architecture"],
        "config": json.dumps(description["config"]),
        "trained_for": json.dumps(description.get("trained_for", {})),
        "step": str(step),
    }
    return model_bytes.pack({key: value.cpu().contiguous().clone() for key, value in tensors.items()}, metadata)


def step_of_model(path: Path) -> int | None:
    """None unless it is a whole model file of ours."""
    with suppress(UserError, ValueError, TypeError):
        return int((_read_model_file(path)[0] or {}).get("step", ""))
    return None


def load_model(source: Path, network: NetworkName | None = None) -> RestorationNetwork:
    if isinstance(loaded := load_network(source, network), HyTIP):
        raise UserError(f"{source} is a video codec, and restores nothing. Use acutance compress.")
    return loaded


def load_codec(source: Path) -> HyTIP:
    if not isinstance(network := load_unless_own(source), HyTIP):
        kind = "user's own network" if isinstance(network, OwnWeights) else network.architecture
        raise UserError(f"{source} holds a {kind}, not a codec. Name a model of acutance train hytip.")
    return network


def load_network(source: Path, network: NetworkName | None = None) -> Network:
    """The network of a name, a run folder (its best), a model file, a checkpoint, or a published checkpoint.

    A user's own network needs `network`, its import path or its class. The path in the file is never imported.
    """
    if network is not None:
        weights = read_own_weights(source)
        try:
            return weights.build(network)
        except UserError:
            # The authors' files are bare state dicts too, so they are told from a user's only now.
            _refuse_if_published(weights.path)
            raise
    if isinstance(loaded := load_unless_own(source), OwnWeights):
        raise loaded.unnamed()
    return loaded


def load_unless_own(source: Path) -> Network | OwnWeights:
    """One of our networks, or else what the file holds of a user's, for which nothing is imported."""
    path = model_file(source)
    description, content = _read(path)
    if description is None:
        return _load_published(content, path)
    if description["architecture"] in _NETWORKS:
        return _build(description, content, path)
    return OwnWeights.described(description, content, path)


def read_own_weights(source: Path) -> OwnWeights:
    """For a class that the user has named."""
    path = model_file(source)
    description, content = _read(path)
    if description is None:
        return OwnWeights.bare(content, path)
    if description["architecture"] in _NETWORKS:
        raise _needs_no_class(path, description["architecture"])
    return OwnWeights.described(description, content, path)


def model_file(source: Path) -> Path:
    if model := named_model(source):
        return model.file
    if not source.is_dir():
        return source
    for name in ("best.safetensors", "last.safetensors"):
        if (source / name).is_file():
            return source / name
    raise UserError(f"{source} holds no best.safetensors or last.safetensors. Name a run folder or a model file.")


def read_checkpoint(path: Path) -> dict[str, Any]:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name one of the .pt files in a run's checkpoints folder.")
    remedy = "Copy it again, or remove it to go on from an earlier checkpoint."
    content = {} if path.suffix == ".safetensors" else _read_torch_file(path, remedy)
    if content.get("format") != CHECKPOINT_FORMAT:
        raise UserError(f"{path} is not a training checkpoint. To start from a model's weights, use --init.")
    _check_checkpoint(content, path, _TRAINING_STATE)
    return content


def _read(path: Path) -> tuple[Mapping[str, Any] | None, Mapping[str, Any]]:
    """The network's description and its tensors. Another program's file gives None and all that it holds."""
    if path.suffix == ".safetensors":
        return _read_model_file(path)
    content = _read_torch_file(path)
    if not isinstance(kind := content.get("format"), str) or kind != CHECKPOINT_FORMAT:
        return None, content
    _check_checkpoint(content, path, ("network", "modules"))
    modules = content.get("averaged") or content["modules"]
    if content.get("averaged"):
        say_once(f"Using the moving average (EMA) in {path}")
    if "network" not in modules:
        raise UserError(f"{path} holds a custom script's own modules. Load it in that script, with resume().")
    # A checkpoint does not say which class a custom script's plain module had.
    return content["network"] or {"architecture": "CLASS", "config": {}}, modules["network"]


def _read_model_file(path: Path) -> tuple[Mapping[str, Any] | None, Mapping[str, Tensor]]:
    _require_file(path)
    # Read here, since safetensors opens only names in UTF-8.
    content = path.read_bytes()
    try:
        tensors, metadata = model_bytes.unpack(content)
        if is_ours := metadata.get("format") == MODEL_FORMAT:
            _check_version(int(metadata["version"]), MODEL_VERSION, path)
        if not model_bytes.is_whole(content):
            raise ValueError("its content does not match its checksum")
        if not is_ours:
            return None, tensors
        description = {"architecture": metadata["architecture"], "config": json.loads(metadata["config"])}
        description |= {"trained_for": json.loads(metadata.get("trained_for", "{}")), "step": metadata.get("step")}
        return description, tensors
    except (safetensors.SafetensorError, KeyError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


def _refuse_if_published(path: Path) -> None:
    loaded = None
    with suppress(UserError):
        loaded = load_unless_own(path)
    if isinstance(loaded, Network):
        raise _needs_no_class(path, loaded.architecture) from None


def _needs_no_class(path: Path, architecture: str) -> UserError:
    return UserError(f"{path} holds one of our own networks ({architecture}). Leave out --network, or network=.")


def _load_published(content: Mapping[str, Any], path: Path) -> Network:
    for name, architecture in ARCHITECTURES.items():
        parts, prefix = architecture.published_parts, architecture.published_prefix
        found = [
            candidate
            for candidate in candidates(content, parts if len(parts) > 1 else ())
            if architecture.published_config(_as_published(candidate.tensors, prefix)) is not None
        ]
        if found:
            tensors = _as_published(choose(found, path, usual=parts).tensors, prefix)
            if reason := architecture.published_obstacle(tensors):
                raise UserError(f"{path} {reason}")
            description = {"architecture": name, "config": architecture.published_config(tensors)}
            return _build(description, tensors, path, architecture.published_key)
    keys = listed([str(key) for key in content], most=4)
    raise UserError(
        f"{path} holds none of the known networks ({', '.join(ARCHITECTURES)}). For a network of your own, "
        f"add --network MODULE:CLASS (in Python, network=). Its keys are:{keys}"
    )


def _as_published(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + key: _flat_bias(key, value) for key, value in tensors.items()}


def _flat_bias(key: str, tensor: Tensor) -> Tensor:
    """MegEngine, in which D2C-SR was published, shapes a bias (1, channels, 1, 1)."""
    return tensor.flatten() if key.endswith(".bias") and tensor.shape == (1, tensor.numel(), 1, 1) else tensor


def _build(
    description: Mapping[str, Any], tensors: Mapping[str, Tensor], path: Path, spell: Callable[[str], str] = str
) -> Network:
    name, config = description["architecture"], description["config"]
    try:
        _require_types(_NETWORKS[name], config)
        # Checked on a network without memory first, so that a file cannot ask for more than it holds.
        with torch.device("meta"):
            check_fit(_NETWORKS[name](**config), tensors, path, spell)
        trained_for = read_trained_for(description)
    except (TypeError, ValueError, ArithmeticError, RuntimeError, LookupError) as error:
        raise UserError(f"{path} describes a network that cannot be built: {error}.") from None
    network = _NETWORKS[name](**config)
    if isinstance(network, RestorationNetwork):
        network.trained_for = trained_for or network.trained_for
    load_tensors(network, tensors, path, spell)
    return network.eval()


def _require_types(kind: type[Network], config: Mapping[str, Any]) -> None:
    """A radius of 1.5 builds a network, which then fails on its first frame."""
    hints = get_type_hints(kind.__init__)
    for key, value in dict(config).items():
        if key in hints and not _is_of_type(value, hints[key]):
            raise TypeError(f"{key} cannot be {value!r:.40}")


def _is_of_type(value: Any, hint: Any) -> bool:
    try:
        TypeAdapter(hint).validate_json(json.dumps(value), strict=True)
    except ValidationError:
        return False
    return True


def _read_torch_file(path: Path, remedy: str = "Copy it again, or save the state dict alone.") -> dict[str, Any]:
    _require_file(path)
    return read_pickled(path, remedy)


def _require_file(path: Path) -> None:
    if not path.is_file():
        remedy = f"Name a run folder, a model file or a checkpoint.{offer_names(path)}"
        raise DamagedFile(f"{path} does not exist. {remedy}", path)


def _check_checkpoint(content: Mapping[str, Any], path: Path, needed: tuple[str, ...]) -> None:
    _check_version(content.get("version"), CHECKPOINT_VERSION, path)
    if lacking := [key for key in needed if key not in content]:
        raise UserError(f"{path} is not a whole checkpoint: it lacks {', '.join(lacking)}. Name another file.")


def _check_version(version: object, known: int, path: Path) -> None:
    if version != known:
        raise UserError(f"{path} has format version {version}, and this release reads {known}. Upgrade acutance.")
