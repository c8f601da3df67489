"""Recipe keys that hold a list of groups, such as `phases`."""

from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from acutance.errors import UserError, suggest

NOTHING = ("", "~", "null", "Null", "NULL", "None", "none")
MAX_ROWS = 100


def row_kind(field: FieldInfo) -> type[BaseModel] | None:
    """The group that `field` is a list of, if it is such a list."""
    row = get_args(field.annotation)[0] if get_origin(field.annotation) is tuple else None
    return row if isinstance(row, type) and issubclass(row, BaseModel) else None


def read_table(row: type[BaseModel], node: yaml.Node | None, key: str, source: str) -> list[dict[str, Any]]:
    """Each row's values as text, for pydantic to type."""
    if node is None or (isinstance(node, yaml.ScalarNode) and node.value in NOTHING):
        return []
    if not isinstance(node, yaml.SequenceNode) or not all(isinstance(item, yaml.MappingNode) for item in node.value):
        keys = list(row.model_fields)
        raise UserError(
            f"{_where(source, node)}: {key} is a list of entries with the keys {', '.join(keys)}. "
            f"Write it as [{{{keys[0]}: ...}}, {{{keys[0]}: ...}}]."
        )
    if len(node.value) > MAX_ROWS:
        raise UserError(f"{_where(source, node)}: {key} has more than {MAX_ROWS} entries.")
    return [_read_row(row, item, key, source) for item in node.value]


def _read_row(row: type[BaseModel], node: yaml.MappingNode, key: str, source: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name_node, value in node.value:
        name = name_node.value.replace("-", "_") if isinstance(name_node, yaml.ScalarNode) else "?"
        where = _where(source, name_node)
        if name not in row.model_fields:
            known = f"{suggest(name, row.model_fields)} Its keys are {', '.join(row.model_fields)}."
            known = " Put a space after the colon." if ":" in name else known
            raise UserError(f"{where}: an entry of {key} has no key {name}.{known}")
        if name in values:
            raise UserError(f"{where}: {name} is set twice in one entry of {key}. Keep one.")
        if get_origin(row.model_fields[name].annotation) is tuple:
            values[name] = _read_list(value, f"{where}: {name}")
        elif isinstance(value, yaml.ScalarNode):
            values[name] = None if value.value in NOTHING else value.value
        else:
            raise UserError(f"{where}: {name} takes a plain value.")
    return values


def _read_list(node: yaml.Node, what: str) -> list[str]:
    """People also write a list as `a, b` or `a b`, and one item bare."""
    if isinstance(node, yaml.ScalarNode):
        return [] if node.value in NOTHING else node.value.replace(",", " ").split()
    if not all(isinstance(item, yaml.ScalarNode) for item in node.value):
        raise UserError(f"{what} takes a list of plain values.")
    return [item.value for item in node.value]


def _where(source: str, node: yaml.Node) -> str:
    return f"{source}, line {node.start_mark.line + 1}"
