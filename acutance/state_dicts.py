"""Taking a module's tensors out and putting them back, under keys that no wrapper changes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from acutance.errors import UserError, listed

MOST_DAMAGE = {"shake": 100, "sigma": 255}


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """The state dict, with the same keys whether or not the module is compiled, or wrapped as a user's own."""
    return {_unwrapped(key): value for key, value in module.state_dict().items()}


def load_tensors(
    module: nn.Module, tensors: Mapping[str, Tensor], source: Path, spell: Callable[[str], str] = str
) -> None:
    """Load all of `tensors` or none. `spell` gives the file's name for each of the module's keys."""
    check_fit(module, tensors, source, spell)
    module.load_state_dict({key: tensors[spell(_unwrapped(key))] for key in module.state_dict()})


def check_fit(
    module: nn.Module, tensors: Mapping[str, Tensor], source: Path, spell: Callable[[str], str] = str
) -> None:
    wanted = {spell(key): getattr(value, "shape", None) for key, value in tensors_of(module).items()}
    problems = [f"missing: {key}" for key in wanted if key not in tensors]
    problems += [f"unexpected: {key}" for key in tensors if key not in wanted]
    problems += [
        f"{key} is {'no tensor' if found is None else tuple(found)}, not {tuple(shape)}"
        for key, shape in wanted.items()
        if key in tensors and shape is not None and (found := getattr(tensors[key], "shape", None)) != shape
    ]
    if problems:
        raise UserError(f"{source} does not fit the network:{listed(problems, most=8)}")


def read_trained_for(description: Mapping[str, Any]) -> dict[str, float]:
    """The simulated damage that a file names, within the limits of the flags that name the same."""
    amounts = {str(key): float(value) for key, value in dict(description.get("trained_for", {})).items()}
    for key, amount in amounts.items():
        if key in MOST_DAMAGE and not 0 <= amount <= MOST_DAMAGE[key]:
            raise ValueError(f"trained_for has a {key} of {amount:g}, which must be from 0 to {MOST_DAMAGE[key]}")
    return amounts


def _unwrapped(key: str) -> str:
    return key.replace("_orig_mod.", "").replace("_own_module.", "")
