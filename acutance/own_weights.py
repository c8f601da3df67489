"""What a file holds of a user's own network, and putting that into the class that the user names."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from acutance.errors import UserError, listed
from acutance.networks.importing import NetworkName, find_class
from acutance.networks.own import OwnNetwork, construct
from acutance.networks.trial import settle_shape
from acutance.recipes.own_network import split_import_path
from acutance.state_dicts import check_fit, load_tensors, read_trained_for, tensors_of
from acutance.weight_search import candidates, choose


@dataclass(frozen=True)
class OwnWeights:
    path: Path
    tensors: Mapping[str, Any]
    """Of another program's file, all that it holds."""
    import_path: str | None = None
    """Only ever shown to the user, and never imported. A custom script's file has MODULE in place of the module."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    scale: int | None = None
    channels: int | None = None
    trained_for: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def described(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor], path: Path) -> Self:
        """From what one of our model files or checkpoints says."""
        try:
            # Through JSON, since a checkpoint could hold other things than plain values.
            name, config = description["architecture"], dict(json.loads(json.dumps(description["config"])))
            trained_for = read_trained_for(description)
            if name != OwnNetwork.architecture:
                return cls(path, tensors, _fit_to_show(f"MODULE:{name}"), config, trained_for=trained_for)
            scale, channels = int(config["scale"]), int(config["channels"])
            if channels not in (1, 3):
                raise ValueError(f"channels is {channels}")
            import_path = _fit_to_show(config["import_path"])
            return cls(path, tensors, import_path, dict(config["arguments"]), scale, channels, trained_for)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise UserError(f"{path} describes a network that cannot be built: {error}.") from None

    @classmethod
    def bare(cls, content: Mapping[str, Any], path: Path) -> Self:
        """From another program's file. Which of its tensors are meant is known only with the network."""
        if next(candidates(content), None) is None:
            keys = listed([str(key) for key in content], most=4)
            raise UserError(f"{path} holds no state dict. Save the network's state dict alone. Its keys are:{keys}")
        return cls(path, content)

    def unnamed(self) -> UserError:
        name = self.import_path or "MODULE:CLASS"
        newer = "" if self.scale else " If a newer release wrote the file, upgrade acutance."
        return UserError(
            f"{self.path} holds a network that is not one of ours, and a file never chooses what is imported. "
            f'If you trust that code, add --network {name} (in Python, network="{name}").{newer}'
        )

    def build(self, name: NetworkName) -> OwnNetwork:
        kind, import_path = find_class(name)
        # Checked on a network without memory first, so that a file cannot ask for more than it holds.
        if (outline := self._outline(kind, import_path)) is not None:
            check_fit(outline, self._tensors_for(outline), self.path)
        network = construct(kind, import_path, self.arguments)
        settle_shape(network, self.channels)
        if self.scale not in (None, network.scale):
            raise UserError(
                f"{self.path} was trained at scale {self.scale}, and {import_path} has the scale {network.scale}. "
                "Name the class that it was trained with."
            )
        self.load_into(network)
        network.trained_for = self.trained_for or network.trained_for
        return network.eval()

    def load_into(self, network: nn.Module) -> None:
        load_tensors(network, self._tensors_for(network), self.path)

    def _tensors_for(self, network: nn.Module) -> Mapping[str, Tensor]:
        """Those that have the network's keys, or else the nearest, so that what they lack can be named."""
        wanted = tensors_of(network)
        if self.tensors.keys() == wanted.keys() or not (found := list(candidates(self.tensors))):
            return self.tensors
        shapes = {key: value.shape for key, value in wanted.items() if _has_shape(value)}
        if named := [one for one in found if one.tensors.keys() == wanted.keys()]:
            fitting = [one for one in named if all(one.tensors[key].shape == shape for key, shape in shapes.items())]
            return choose(fitting or named[:1], self.path).tensors
        return max(found, key=lambda one: len(one.tensors.keys() & wanted.keys())).tensors

    def _outline(self, kind: type[nn.Module], import_path: str) -> nn.Module | None:
        """None for a class that needs real values to be built, or a first input."""
        with suppress(UserError), torch.device("meta"):
            outline = construct(kind, import_path, self.arguments)
            return None if any(map(nn.parameter.is_lazy, tensors_of(outline).values())) else outline
        return None


def _has_shape(value: object) -> bool:
    return isinstance(value, Tensor) and not nn.parameter.is_lazy(value)


def _fit_to_show(import_path: object) -> str | None:
    """Users paste it into a shell, so a file may offer nothing but a well-formed path."""
    try:
        return ":".join(split_import_path(str(import_path)))
    except ValueError:
        return None
