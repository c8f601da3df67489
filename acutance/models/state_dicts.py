"""Taking a module's tensors out and putting them back, under keys that no wrapper changes."""

from collections.abc import Callable, Mapping
from pathlib import Path

from torch import Tensor, nn

from acutance.errors import UserError, listed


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


def _unwrapped(key: str) -> str:
    return key.replace("_orig_mod.", "").replace("_own_module.", "")
