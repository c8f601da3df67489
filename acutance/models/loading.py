"""From a name, a run folder or any file of weights to a network. A file never chooses what is imported."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_type_hints

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from acutance.errors import UserError, listed
from acutance.models import community
from acutance.models.adapter import Adapter, adapt, construct
from acutance.models.community import CommunityNetwork
from acutance.models.files import model_file, read_weights
from acutance.models.importing import NetworkName, find_class
from acutance.models.network import NETWORKS, Network, RestorationNetwork, built_in_networks
from acutance.models.state_dicts import check_fit, load_tensors, tensors_of
from acutance.models.weight_search import Candidate, candidates, choose
from acutance.registry import is_import_path

_FILLINGS = nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_, Tensor.normal_, Tensor.uniform_, Tensor.mul_


@dataclass(frozen=True)
class StoredModel:
    path: Path
    tensors: Mapping[str, Any]
    """Of another program's file that no network recognises, all that it holds."""
    architecture: str | None = None
    """One of ours, or MODULE:CLASS. That is only looked up among the classes that are imported, or shown."""
    config: Mapping[str, Any] = field(default_factory=dict)
    scale: int | None = None
    channels: int | None = None
    degradation: Any = None
    spell: Callable[[str], str] = str
    """Gives the file's name for each of the network's keys."""
    training_degradation: Any = None
    step: int | None = None
    takes_clips: bool | None = None
    """Of a user's network. None where the file does not say."""

    @property
    def kind(self) -> type[nn.Module] | None:
        return NETWORKS.get(self.architecture or "")

    def unnamed(self) -> UserError:
        if self.architecture is None:
            return UserError(
                f"{self.path} holds no network that we or spandrel know. For a network of "
                f"your own, add --network MODULE:CLASS (in Python, network=). Its keys are:{_keys(self.tensors)}"
            )
        is_unknown = self.architecture.startswith("MODULE:")
        newer = " If a newer release wrote the file, upgrade acutance." if is_unknown else ""
        return UserError(
            f"{self.path} holds a network that is not one of ours, and a file never chooses what is imported. If you "
            f'trust that code, add --network {self.architecture} (in Python, network="{self.architecture}").{newer} '
            "From another folder than the module's, name its file: path/to/file.py:CLASS."
        )

    def build(self, name: NetworkName | None = None) -> Network:
        if name is not None:
            network = self._instance_of(*find_class(name))
        elif self.kind is CommunityNetwork:
            network = self._community()
        elif self.kind is not None:
            network = self._instance_of(self.kind, str(self.architecture))
        else:
            raise self.unnamed()
        if isinstance(network, RestorationNetwork):
            network.trained_on = self.degradation or network.trained_on
            network.training_degradation = self.training_degradation
        network.stored_step = self.step
        return network.eval()

    def _instance_of(self, kind: type[nn.Module], shown: str) -> Network:
        self.require_room_for(kind)
        is_ours = kind is built_in_networks().get(self.architecture or "")
        # Checked on a network without memory first, so that a file cannot ask for more than it holds.
        outline = _checked_outline(kind, self.config, self.path) if is_ours else _outline(kind, self.config)
        if outline is not None:
            check_fit(outline, self._tensors_for(outline), self.path, self.spell)
        if is_ours or (issubclass(kind, Network) and not issubclass(kind, RestorationNetwork)):
            network = construct(kind, shown, self.config)
        else:
            network = adapt(kind, shown, self.config, self.channels, self.takes_clips).unwrapped()
        assert isinstance(network, Network)
        if isinstance(network, RestorationNetwork) and self.scale not in (None, network.scale):
            raise UserError(
                f"{self.path} was trained at scale {self.scale}, and {shown} has the scale {network.scale}. "
                "Name the class that it was trained with."
            )
        self.load_into(network)
        return network

    def _community(self) -> CommunityNetwork:
        try:
            return CommunityNetwork(self.tensors)
        except UserError as error:
            raise UserError(f"{self.path}: {error}.") from None

    def require_room_for(self, kind: type[nn.Module]) -> None:
        """A file of one of our networks fits only that class and its subclasses."""
        if not issubclass(kind, built_in_networks().get(self.architecture or "", nn.Module)):
            raise UserError(
                f"{self.path} holds one of our own networks ({self.architecture}), and {kind.__name__} is none. "
                "Leave out --network or network=, or name another model."
            )

    def initialise(self, network: nn.Module) -> None:
        """For `--init`. One of ours may lack layers that only training uses, or that a subclass adds."""
        if self.architecture not in built_in_networks():
            self.load_into(network)
            return
        module = network.module if isinstance(network, Adapter) else network
        self.require_room_for(type(module))
        theirs, mine = tensors_of(self.build()), tensors_of(module)
        load_tensors(module, mine | {key: theirs[key] for key in theirs.keys() & mine}, self.path)

    def initialise_what_fits(self, network: nn.Module) -> list[str]:
        """Returns the keys of the tensors that are left as they were."""
        theirs, mine = tensors_of(self.build()), tensors_of(network)
        fitting = {key: value for key, value in theirs.items() if key in mine and value.shape == mine[key].shape}
        if not fitting:
            raise UserError(f"No layer of {self.path} fits the network. Name another model, or change the sizes.")
        load_tensors(network, mine | fitting, self.path)
        return [key for key in mine if key not in fitting]

    def load_into(self, network: nn.Module) -> None:
        load_tensors(network, self._tensors_for(network), self.path, self.spell)

    def _tensors_for(self, network: nn.Module) -> Mapping[str, Tensor]:
        """Those that have the network's keys, or else the nearest, so that what they lack can be named."""
        if self.architecture is not None:
            return self.tensors
        if not (found := list(candidates(self.tensors))):
            raise UserError(
                f"{self.path} holds no state dict. Save the network's alone. Its keys are:{_keys(self.tensors)}"
            )
        wanted = tensors_of(network)
        shapes = {key: value.shape for key, value in wanted.items() if _has_shape(value)}
        if named := [one for one in found if one.tensors.keys() == wanted.keys()]:
            fitting = [one for one in named if all(one.tensors[key].shape == shape for key, shape in shapes.items())]
            return choose(fitting or named[:1], self.path).tensors
        return max(found, key=lambda one: len(one.tensors.keys() & wanted.keys())).tensors


def read_model(source: Path, *, recognise: bool = True) -> StoredModel:
    """With `recognise`, another program's file is looked up among the published networks."""
    path = model_file(source)
    try:
        description, content = read_weights(path)
        if description is not None:
            return _described(json.loads(json.dumps(description)), content, path)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{path} describes a network that cannot be built: {error}.") from None
    recognised = (_published(content, path) or _of_spandrel(content, path)) if recognise else None
    return recognised or StoredModel(path, content)


def load_network(source: Path, network: NetworkName | None = None) -> Network:
    """A class that has not been imported needs `network`: itself, or its import path."""
    network = None if isinstance(network, str) and network.isidentifier() else network  # A file tells its architecture.
    stored = read_model(source, recognise=network is None)
    try:
        return stored.build(network)
    except UserError:
        if network is None or stored.architecture is not None:
            raise
        # The authors' files are bare state dicts too, so they are told from a user's only now.
        with suppress(UserError):
            stored = read_model(source)
        if stored.architecture is None:
            raise
    return stored.build(network)


def load_model(source: Path, network: NetworkName | None = None) -> RestorationNetwork:
    return restoring(load_network(source, network), source)


def restoring(network: Network, source: Path) -> RestorationNetwork:
    if not isinstance(network, RestorationNetwork):
        raise UserError(f"{source} is a {network.architecture}, and restores nothing. For a codec: acutance compress.")
    return network


def _described(description: dict[str, Any], tensors: Mapping[str, Tensor], path: Path) -> StoredModel:
    name, config = str(description["architecture"]), dict(description["config"])
    if name not in built_in_networks() and name not in NETWORKS and not is_import_path(name):
        name = f"MODULE:{name if name.isidentifier() else 'CLASS'}"
    scale, channels = (description.get(key) and int(description[key]) for key in ("scale", "channels"))
    if channels not in (None, 1, 3):
        raise ValueError(f"channels is {channels}")
    return StoredModel(
        *(path, tensors, name, config, scale, channels, description.get("degradation")),
        training_degradation=description.get("training_degradation"),
        step=int(step) if (step := str(description.get("step"))).isdecimal() else None,
        takes_clips=bool(description.get("takes_clips")) if scale else None,
    )


def _published(content: Mapping[str, Any], path: Path) -> StoredModel | None:
    """An authors' checkpoint of one of our networks."""
    known = {kind: _published_places(kind, content) for kind in built_in_networks().values()}
    for kind, found in known.items():
        # One network may be a part of another, as BasicVSR is of RealBasicVSR.
        others = [other for theirs in known.values() if theirs is not found for other in theirs]
        whole = [one for one in found if not any(one.lies_in(other) for other in others if other.place != one.place)]
        if whole:
            tensors = _as_published(choose(whole, path, usual=kind.published_parts).tensors, kind.published_prefix)
            if reason := kind.published_obstacle(tensors):
                raise UserError(f"{path} {reason}")
            return StoredModel(
                *(path, tensors, kind.stored_as, kind.published_config(tensors) or {}),
                degradation=kind.published_degradation(),
                spell=kind.published_spelling(tensors),
            )
    return None


def _published_places(kind: type[Network], content: Mapping[str, Any]) -> list[Candidate]:
    parts, prefix = kind.published_parts, kind.published_prefix
    found = candidates(content, parts if len(parts) > 1 else ())
    return [one for one in found if kind.published_config(_as_published(one.tensors, prefix)) is not None]


def _of_spandrel(content: Mapping[str, Any], path: Path) -> StoredModel | None:
    known = [one for one in candidates(content) if community.recognise(one.tensors)]
    # A part of a network may pass for another, smaller one.
    if not (whole := [one for one in known if not any(map(one.lies_in, known))]):
        return None
    tensors = choose(whole, path, usual=("params", "state_dict", "model")).tensors
    return StoredModel(path, tensors, CommunityNetwork.architecture, {"name": community.recognise(tensors)})


class _Unfilled(TorchFunctionMode):
    """An outline has no values to fill in. For these fillings, torch would import its compiler."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _FILLINGS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def _checked_outline(kind: type[nn.Module], config: Mapping[str, Any], path: Path) -> nn.Module:
    """A radius of 1.5 builds a network, which then fails on its first frame."""
    hints = get_type_hints(kind.__init__)
    try:
        for key in config.keys() & hints:
            try:
                TypeAdapter(hints[key]).validate_json(json.dumps(config[key]), strict=True)
            except ValidationError:
                raise TypeError(f"{key} cannot be {config[key]!r:.40}") from None
        with torch.device("meta"), _Unfilled():
            return kind(**config)
    except (TypeError, ValueError, ArithmeticError, RuntimeError, LookupError) as error:
        raise UserError(f"{path} describes a network that cannot be built: {error}.") from None


def _outline(kind: type[nn.Module], config: Mapping[str, Any]) -> nn.Module | None:
    """None for a class that needs real values to be built, or a first input."""
    with suppress(Exception), torch.device("meta"), _Unfilled():
        outline = kind(**config)
        return None if any(map(nn.parameter.is_lazy, tensors_of(outline).values())) else outline
    return None


def _has_shape(value: object) -> bool:
    return isinstance(value, Tensor) and not nn.parameter.is_lazy(value)


def _as_published(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """MegEngine, in which D2C-SR was published, shapes a bias (1, channels, 1, 1)."""
    return {
        prefix + key: value.flatten() if key.endswith(".bias") and value.shape == (1, value.numel(), 1, 1) else value
        for key, value in tensors.items()
    }


def _keys(content: Mapping[str, Any]) -> str:
    return listed([str(key) for key in content], most=4)
