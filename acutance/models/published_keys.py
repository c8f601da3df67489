"""Reading the authors' checkpoints: their names for our layers, and sizes that only their keys tell."""

import re
from collections.abc import Iterable, Mapping

from torch import Tensor


def rename(key: str, rules: Mapping[str, str]) -> str:
    """Apply each regular expression in turn, to whole parts of a dotted key."""
    for pattern, replacement in rules.items():
        key = re.sub(rf"(?<![^.]){pattern}(?![^.])", replacement, key)
    return key


def count_matches(keys: Iterable[str], pattern: str) -> int:
    """How many different values the pattern's first group takes."""
    return len({match[1] for key in keys if (match := re.match(pattern, key))})


def size_of(tensors: Mapping[str, Tensor], pattern: str, axis: int = 0, default: int = 1) -> int:
    """One side of the first tensor that matches. Without any, `default`, and loading then names what is missing."""
    shapes = (tensor.shape for key, tensor in tensors.items() if re.fullmatch(pattern, key))
    return next((shape[axis] for shape in shapes if len(shape) > axis), default)
