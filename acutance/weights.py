"""Saving and loading models: our model files, our checkpoints, and the authors' checkpoints. None can run code."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from acutance.errors import UserError, listed
from acutance.files import whole_file
from acutance.networks import ARCHITECTURES, HyTIP, RestorationNetwork
from acutance.pickles import read_pickled

MODEL_FORMAT, MODEL_VERSION = "acutance-model", 1
CHECKPOINT_FORMAT, CHECKPOINT_VERSION = "acutance-checkpoint", 1

Network = RestorationNetwork | HyTIP
_NETWORKS: dict[str, type[Network]] = {**ARCHITECTURES, HyTIP.architecture: HyTIP}


def describe(network: nn.Module | None) -> dict[str, Any] | None:
    """What it takes to build one of our networks again. None for any other module."""
    network = getattr(network, "_orig_mod", network)
    if isinstance(network, Network):
        trained_for = {**network.trained_for} if isinstance(network, RestorationNetwork) else {}
        return {"architecture": network.architecture, "config": network.config, "trained_for": trained_for}
    return None


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """The state dict, with the same keys whether or not the module is compiled."""
    return {_uncompiled(key): value for key, value in module.state_dict().items()}


def load_tensors(
    module: nn.Module, tensors: Mapping[str, Tensor], source: Path, spell: Callable[[str], str] = str
) -> None:
    """Load all of `tensors` or none. `spell` gives the file's name for each of the module's keys."""
    _check_fit(module, tensors, source, spell)
    module.load_state_dict({key: tensors[spell(_uncompiled(key))] for key in module.state_dict()})


def save_model(network: nn.Module, path: Path, step: int, tensors: Mapping[str, Tensor] | None = None) -> None:
    """`tensors` are stored in place of the network's own, as a moving average's are."""
    description = describe(network) or {"architecture": type(network).__name__, "config": {}, "trained_for": {}}
    metadata = {
        "format": MODEL_FORMAT,
        "version": str(MODEL_VERSION),
        "architecture": description["architecture"],
        "config": json.dumps(description["config"]),
        "trained_for": json.dumps(description["trained_for"]),
        "step": str(step),
    }
    tensors = {key: value.cpu().contiguous().clone() for key, value in (tensors or tensors_of(network)).items()}
    with whole_file(path) as unfinished:
        unfinished.write_bytes(safetensors.torch.save(tensors, metadata))


def load_model(source: Path) -> RestorationNetwork:
    if isinstance(network := load_network(source), HyTIP):
        raise UserError(f"{source} is a video codec, and restores nothing. Use acutance compress.")
    return network


def load_codec(source: Path) -> HyTIP:
    if not isinstance(network := load_network(source), HyTIP):
        raise UserError(f"{source} holds a {network.architecture}, not a codec. Name a model of acutance train hytip.")
    return network


def load_network(source: Path) -> Network:
    """The network in a run folder (its best), a model file, a checkpoint, or a published checkpoint."""
    path = model_file(source)
    if path.suffix == ".safetensors":
        return _load_model_file(path)
    content = _read_torch_file(path)
    if content.get("format") == CHECKPOINT_FORMAT:
        _check_version(content.get("version"), CHECKPOINT_VERSION, path)
        if content["network"] is None:
            raise UserError(f"{path} holds a custom script's own network. Load it in that script, with resume().")
        return _build(content["network"], (content.get("averaged") or content["modules"])["network"], path)
    return _load_published(content, path)


def model_file(source: Path) -> Path:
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
    _check_version(content.get("version"), CHECKPOINT_VERSION, path)
    return content


def _load_model_file(path: Path) -> Network:
    _require_file(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = safetensors.torch.load_file(path)
        if metadata.get("format") != MODEL_FORMAT:
            return _load_published(tensors, path)
        _check_version(int(metadata["version"]), MODEL_VERSION, path)
        settings = {key: json.loads(metadata[key]) for key in ("config", "trained_for") if key in metadata}
        return _build({"architecture": metadata["architecture"], **settings}, tensors, path)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


def _load_published(content: Mapping[str, Any], path: Path) -> Network:
    for name, architecture in ARCHITECTURES.items():
        parts = [content[part] for part in architecture.published_parts if isinstance(content.get(part), Mapping)]
        tensors = {
            str(key): _flat_bias(str(key), value)
            for part in parts or [content]
            for key, value in part.items()
            if isinstance(value, Tensor)
        }
        # A network saved from inside DataParallel has the prefix.
        for prefix in ("", "module."):
            bare = {key.removeprefix(prefix): value for key, value in tensors.items()}
            if (config := architecture.published_config(bare)) is not None:
                spell = partial(_published_key, architecture, prefix)
                return _build({"architecture": name, "config": config}, tensors, path, spell)
    keys = listed([str(key) for key in content], most=4)
    raise UserError(f"{path} holds none of the known networks ({', '.join(ARCHITECTURES)}). Its keys are:{keys}")


def _published_key(architecture: type[RestorationNetwork], prefix: str, key: str) -> str:
    return prefix + architecture.published_key(key)


def _flat_bias(key: str, tensor: Tensor) -> Tensor:
    """MegEngine, in which D2C-SR was published, shapes a bias (1, channels, 1, 1)."""
    return tensor.flatten() if key.endswith(".bias") and tensor.shape == (1, tensor.numel(), 1, 1) else tensor


def _build(
    description: Mapping[str, Any], tensors: Mapping[str, Tensor], path: Path, spell: Callable[[str], str] = str
) -> Network:
    name, config = description["architecture"], description["config"]
    if name not in _NETWORKS:
        raise UserError(f"{path} holds a network of the kind {name!r}. This release knows {', '.join(_NETWORKS)}.")
    try:
        # Checked on a network without memory first, so that a file cannot ask for more than it holds.
        with torch.device("meta"):
            _check_fit(_NETWORKS[name](**config), tensors, path, spell)
        trained_for = {str(key): float(value) for key, value in dict(description.get("trained_for", {})).items()}
    except (TypeError, ValueError) as error:
        raise UserError(f"{path} describes a network that cannot be built: {error}.") from None
    network = _NETWORKS[name](**config)
    if isinstance(network, RestorationNetwork):
        network.trained_for = trained_for or network.trained_for
    load_tensors(network, tensors, path, spell)
    return network.eval()


def _check_fit(module: nn.Module, tensors: Mapping[str, Tensor], source: Path, spell: Callable[[str], str]) -> None:
    wanted = {spell(key): getattr(value, "shape", None) for key, value in tensors_of(module).items()}
    problems = [f"missing: {key}" for key in wanted if key not in tensors]
    problems += [f"unexpected: {key}" for key in tensors if key not in wanted]
    problems += [
        f"{key} is {tuple(tensors[key].shape)}, not {tuple(shape)}"
        for key, shape in wanted.items()
        if key in tensors and shape is not None and tensors[key].shape != shape
    ]
    if problems:
        raise UserError(f"{source} does not fit the network:{listed(problems, most=8)}")


def _read_torch_file(path: Path, remedy: str = "Copy it again, or save the state dict alone.") -> dict[str, Any]:
    _require_file(path)
    return read_pickled(path, remedy)


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Name a run folder, a model file or a checkpoint.")


def _check_version(version: object, known: int, path: Path) -> None:
    if version != known:
        raise UserError(f"{path} has format version {version}, and this release reads {known}. Upgrade acutance.")


def _uncompiled(key: str) -> str:
    return key.replace("_orig_mod.", "")
