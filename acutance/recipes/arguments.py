"""A recipe key that holds a constructor's arguments. No key's type says what they mean, so their spelling does."""

import math
import re
from itertools import count
from typing import Any

import yaml

from acutance.errors import UserError
from acutance.recipes.tables import NOTHING

MAX_VALUES, MAX_DEPTH = 10_000, 20
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL", "None")),
    **{spelling: True for word in ("true", "yes", "on") for spelling in (word, word.title(), word.upper())},
    **{spelling: False for word in ("false", "no", "off") for spelling in (word, word.title(), word.upper())},
}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_WHOLE = re.compile(rf"[-+]?{_DIGITS}")
_FRACTIONAL = re.compile(rf"[-+]?(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?\.(?:inf|nan)")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")}


def read_arguments(node: yaml.Node | None, subject: str) -> dict[str, Any]:
    """Numbers, switches, text, nothing, and lists and mappings of them. `subject` starts each message."""
    if node is None or (isinstance(node, yaml.ScalarNode) and node.value in NOTHING):
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise UserError(f"{subject} takes a mapping, such as {{width: 16, bias: false}}.")
    seen = count(1)

    def read(node: yaml.Node, depth: int) -> Any:
        # Aliases let a short text stand for a value without end.
        if next(seen) > MAX_VALUES or depth > MAX_DEPTH:
            raise UserError(f"{subject} holds more than {MAX_VALUES:,} values, or {MAX_DEPTH} levels of them.")
        if node.tag not in _PLAIN_TAGS:
            raise UserError(f"{subject} takes only plain values. Remove the tag {node.tag}.")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _meaning(node.value, subject)
        if isinstance(node, yaml.SequenceNode):
            return [read(item, depth + 1) for item in node.value]
        values: dict[str, Any] = {}
        for name_node, value in node.value:
            name = read(name_node, depth + 1)
            if not isinstance(name, str) or (depth == 0 and not name.isidentifier()):
                raise UserError(f"{subject}: {name!r} is not a name. Write each as in {{width: 16}}, with the space.")
            if name in values:
                raise UserError(f"{subject}: {name} is set twice. Keep one.")
            values[name] = read(value, depth + 1)
        return values

    return read(node, 0)


def _meaning(text: str, subject: str) -> Any:
    if not _FRACTIONAL.fullmatch(text):
        return _WORDS.get(text, text)
    if text.endswith(("inf", "nan")) or not math.isfinite(float(text)):
        raise UserError(f"{subject}: {text[:20]} is not a finite number.")
    return int(text) if _WHOLE.fullmatch(text) else float(text)


class RecipeDumper(yaml.SafeDumper):
    """Also quotes the texts that only `read_arguments` would take for something else, such as `2e-4`."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double quotes keep every kind of line break as it is.
        needs_quotes = data in _WORDS or _FRACTIONAL.fullmatch(data) or not data.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if needs_quotes else None)


RecipeDumper.add_representer(str, RecipeDumper.represent_str)
