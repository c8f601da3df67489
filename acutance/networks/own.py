"""A user's own module, wrapped so that training, restoring and exporting see a `RestorationNetwork`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.errors import UserError
from acutance.networks.base import ImageNetwork, RestorationNetwork, State, at_least_fp32
from acutance.networks.importing import explain


class OwnNetwork(RestorationNetwork):
    """Around a `RestorationNetwork` with a window and a state. It remembers how the module was built."""

    architecture = "own"

    def __init__(self, module: nn.Module, import_path: str, arguments: Mapping[str, Any]) -> None:
        super().__init__()
        # Stored keys leave this name out, so that the user's class loads a model file's tensors as they are.
        self._own_module = module
        self.import_path, self.arguments = import_path, dict(arguments)
        self.multiple = declared(module, "multiple") or 1
        if isinstance(module, RestorationNetwork):
            self.window, self.padding, self.trained_for = module.window, module.padding, module.trained_for

    @property
    def module(self) -> nn.Module:
        return self._own_module

    @property
    def config(self) -> dict[str, Any]:
        built = {"import_path": self.import_path, "arguments": self.arguments}
        return {**built, "scale": self.scale, "channels": self.channels}

    @property
    def tried_side(self) -> int:
        """The smallest side that the module is known to take."""
        return awkward_side(self.multiple)

    def restore(self, window: Tensor, state: State | None = None) -> tuple[Tensor, State | None]:
        try:
            return super().restore(window, state)
        except (RuntimeError, ValueError):
            # Reflecting layers and instance norms fail on a few pixels, and no attribute tells of them.
            height, width = window.shape[-2:]
            if torch.compiler.is_exporting() or min(height, width) >= self.tried_side:
                raise
        margins = (0, max(0, self.tried_side - width), 0, max(0, self.tried_side - height))
        padded = F.pad(window.flatten(0, 1), margins, mode="replicate").unflatten(0, window.shape[:2])
        frame, state = super().restore(padded, state)
        return frame[..., : height * self.scale, : width * self.scale], state

    def forward(self, window: Tensor, state: State | None = None) -> tuple[Tensor, State | None]:
        unseen = (self.window - getattr(self.module, "window", 1)) // 2
        answer = self.module(_private_copy(window[:, unseen : self.window - unseen]), state)
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise TypeError(f"forward must return (frame, state), and returned a {type(answer).__name__}")
        frame, state = answer
        if not (state is None or (isinstance(state, tuple) and all(isinstance(part, Tensor) for part in state))):
            raise TypeError(f"the state must be None or a tuple of tensors, and is a {type(state).__name__}")
        return _as_result(frame), state


class OwnImageNetwork(ImageNetwork, OwnNetwork):
    """Around any module from pictures to pictures."""

    def transform(self, pictures: Tensor) -> Tensor:
        return _as_result(self.module(_private_copy(pictures)))


def construct(kind: type[nn.Module], import_path: str, arguments: Mapping[str, Any]) -> OwnNetwork:
    """Its scale and channels are not known yet: `settle_shape` finds them."""
    try:
        module = kind(**arguments)
    except Exception as error:  # The user's code can raise anything.
        raise UserError(
            f"{call_of(import_path, arguments)} cannot be built: {explain(error)}. "
            "A recipe's network.arguments must be what its constructor takes, and a model file keeps them."
        ) from error
    takes_windows = isinstance(module, RestorationNetwork) and not isinstance(module, ImageNetwork)
    return (OwnNetwork if takes_windows else OwnImageNetwork)(module, import_path, arguments)


def awkward_side(multiple: int) -> int:
    """An odd multiple, on which a network fails if it halves more often than it declares."""
    return (32 // multiple | 1) * multiple


def call_of(import_path: str, arguments: Mapping[str, Any]) -> str:
    return f"{import_path}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def declared(module: nn.Module, name: str) -> int | None:
    """Networks also use these names for other things, such as a residual's factor or a layer's width."""
    value = getattr(module, name, None)
    if type(value) is not int or value < 1 or (name == "channels" and value not in (1, 3)):
        return None
    inherited = isinstance(module, RestorationNetwork) and value == getattr(RestorationNetwork, name)
    return None if inherited else value


def _private_copy(pictures: Tensor) -> Tensor:
    """Our batches lie channels last, on which `view` fails, and are scored after the module may have changed them."""
    return pictures.clone(memory_format=torch.contiguous_format)


def _as_result(result: object) -> Tensor:
    if not isinstance(result, Tensor):
        raise TypeError(f"the result must be one tensor, and is a {type(result).__name__}")
    return at_least_fp32(result)
