"""From YAML files and flags to a checked recipe, and back to YAML.

Values are read as text, and the key's type gives them meaning. So a file and a flag are understood alike, `2e-4` is a
number, and a folder named `2024` or `no` is a name.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from acutance.command_line import in_digits, user_path
from acutance.errors import UserError, listed, suggest
from acutance.files import natural_order
from acutance.named_models import named_model
from acutance.recipes.arguments import RecipeDumper, read_arguments
from acutance.recipes.base import INPUTS, RECIPE_VERSION, Recipe
from acutance.recipes.own_network import ARGUMENTS, IMPORT_PATH
from acutance.recipes.tables import NOTHING, read_table, row_kind

R = TypeVar("R", bound=Recipe)
Layer = dict[str, Any]
"""Values by dotted key. Later layers override earlier ones."""

MAX_BYTES = 100_000
MISFITS = "The recipe does not fit the network:"
_HEADER = ("base", "version", "experiment")


def keys_of(kind: type[BaseModel], prefix: str = "") -> dict[str, FieldInfo]:
    keys: dict[str, FieldInfo] = {}
    for name, field in kind.model_fields.items():
        nested = isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
        keys |= keys_of(field.annotation, f"{prefix}{name}.") if nested else {prefix + name: field}  # type: ignore[arg-type]
    return keys


def named_recipes(kind: type[Recipe]) -> dict[str, Path]:
    folder = Path(str(resources.files("acutance"))) / "experiments" / "recipes" / kind.experiment
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: natural_order(path.stem))}


def read_layers(
    kind: type[Recipe], name: str, beside: Path = Path(), within: Sequence[Path] = (), edition: object = None
) -> list[Layer]:
    """A named recipe or a file, after the recipes that it is based on. `edition` picks a named one's earlier text."""
    named = named_recipes(kind)
    path = named.get(name) or user_path(str(beside / user_path(name)))
    if name in named:
        editions = {file.stem: file for file in path.with_name("editions").glob("*.yaml")}
        path = editions.get(f"{name}.{edition}", path)
    if not path.is_file():
        raise UserError(f"There is no recipe or file {name}.{suggest(name, named)} The recipes: {', '.join(named)}.")
    if path.resolve() in within:
        raise UserError(f"{path} is based on itself. Change its `base`.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, so it is not a recipe.")
    layer = parse_layer(kind, path.read_bytes(), str(path))
    base = layer.pop("base", "")
    if base in NOTHING:
        return [layer]
    return [*read_layers(kind, str(base), path.parent, [*within, path.resolve()], layer.get("edition", edition)), layer]


def parse_layer(kind: type[Recipe], content: bytes, source: str) -> Layer:
    document = _compose(content, source)
    if not isinstance(document, yaml.MappingNode):
        raise UserError(f"{source} must hold `key: value` lines, such as `base: quick`.")
    fields, layer = keys_of(kind), dict[str, Any]()
    keys = [*fields, *_HEADER]
    for key, value, line in _entries(document, keys):
        where = f"{source}, line {line}"
        if key == "experiment" and value.value != kind.experiment:
            raise UserError(f"{source} is a recipe for {value.value}, not for {kind.experiment}.")
        if key not in keys:
            group = [known for known in keys if known.startswith(f"{key}.")]
            hint = f" It is a group of keys, such as {group[0]}." if group else suggest_key(key, keys)
            raise UserError(f"{where}: there is no recipe key {key}.{hint}")
        if key in layer:
            raise UserError(f"{where}: {key} is set twice. Keep one.")
        if key == ARGUMENTS:
            layer[key] = read_arguments(value, f"{where}: {key}")
            continue
        if key in fields and (row := row_kind(fields[key])):
            layer[key] = read_table(row, value, key, source)
            continue
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise UserError(f"{where}: {key} takes a plain value.")
        layer[key] = [item.value for item in items] if isinstance(value, yaml.SequenceNode) else value.value
    if (version := layer.pop("version", str(RECIPE_VERSION))) != str(RECIPE_VERSION):
        raise UserError(f"{source} has version {version}, and this release reads {RECIPE_VERSION}. Upgrade acutance.")
    layer.pop("experiment", None)
    return layer


def suggest_key(key: str, keys: Sequence[str]) -> str:
    if ARGUMENTS in keys and key.startswith(f"{ARGUMENTS}."):
        return f" Give all arguments as one mapping, such as {ARGUMENTS}: {{width: 16}}."
    misplaced = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2]]
    return f" Did you mean {misplaced[0]}?" if misplaced else suggest(key, keys)


def build_recipe(kind: type[R], layers: Sequence[Layer]) -> R:
    """Merge the layers. One that changes the run's length scales the positions that it inherits."""
    fields, recipe = keys_of(kind), kind()
    for number, layer in enumerate(layers, start=1):
        values = {key: _typed(key, value, fields[key]) for key, value in layer.items()}
        lengths = {key: values.pop(key, None) for key in ("steps", "epochs")}
        if all(lengths.values()):
            raise UserError("Both steps and epochs are set. Keep one.")
        if any(length is not None for length in lengths.values()):
            before, recipe = recipe, _validate(kind, recipe.flat() | lengths)
            if old_length := before.steps or before.epochs:
                factor = (recipe.steps or recipe.epochs or 0) / old_length
                recipe = recipe.scaled(factor)
        recipe = _validate(kind, recipe.flat() | recipe.displaced_by(values) | values)
        if number == len(layers) and not (recipe.steps or recipe.epochs):
            raise UserError("The recipe has no length. Set steps or epochs, or start it with `base: quick`.")
    values = recipe.flat()
    if values.get(ARGUMENTS) and not recipe.import_path:
        raise UserError(f"{ARGUMENTS} is for a network of your own. Name its class with {IMPORT_PATH}.")
    paths = {key: _resolved(key, values[key]) for key in kind.PATHS if values[key] is not None}
    datasets = _with_resolved_paths(values["datasets"])
    for inputs, data in INPUTS.items():
        if values[inputs] is not None and values[data] in (None, "builtin"):
            remedy = (
                "Give it in an entry of datasets" if datasets and data == "data" else f"Add {data}, its ground truth"
            )
            raise UserError(f"{inputs} is set, and {data} is not. {remedy}.")
    return kind.from_flat(values | paths | {"datasets": datasets})


def anchored(kind: type[Recipe], layer: Layer) -> Layer:
    """With absolute paths, so that it means the same in any working directory."""
    fields = keys_of(kind)
    typed = {key: _typed(key, layer[key], fields[key]) for key in (*kind.PATHS, "datasets") if key in layer}
    datasets = {"datasets": _with_resolved_paths(typed.pop("datasets"))} if "datasets" in typed else {}
    return (
        layer | datasets | {key: _resolved(key, path) for key, path in typed.items() if path and isinstance(path, str)}
    )


def _with_resolved_paths(datasets: Sequence[Layer]) -> list[Layer]:
    return [
        entry | {key: _resolved("datasets", entry[key]) for key in ("path", "inputs") if entry.get(key)}
        for entry in datasets
    ]


def _resolved(key: str, path: str) -> str:
    if path == "builtin" or (key == "init" and named_model(path)):
        return path
    try:
        return os.path.realpath(user_path(path))
    except UserError as error:
        raise UserError(f"{key}: {error}") from None


def refuse_misfits(recipe: Recipe) -> None:
    """For where no check of the data follows, which would list them with its own problems."""
    if misfits := recipe.misfits():
        raise UserError(MISFITS + listed(misfits))


def to_yaml(recipe: Recipe) -> str:
    def tidy(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key == "arguments" else tidy(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return [tidy(item) for item in value]
        return int(value) if isinstance(value, float) and value.is_integer() else value

    content = {"version": RECIPE_VERSION, "experiment": recipe.experiment, **tidy(recipe.model_dump())}
    return yaml.dump(content, Dumper=RecipeDumper, sort_keys=False, allow_unicode=True)


def _compose(content: bytes, source: str) -> yaml.Node | None:
    try:
        document = yaml.compose(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UserError(f"{source} is not valid YAML in UTF-8: {cause}") from None
    if sum(map(len, islice(_texts(document), MAX_BYTES))) > MAX_BYTES:
        raise UserError(f"{source} holds more than {MAX_BYTES:,} characters once its aliases are written out.")
    return document


def _texts(document: yaml.Node | None) -> Iterator[str]:
    """One for each node, as often as aliases repeat it, which may be without end."""
    waiting: list[Iterator[Any]] = [iter([document])]
    while waiting:
        if (node := next(waiting[-1], None)) is None:
            waiting.pop()
        elif isinstance(node, yaml.ScalarNode):
            yield node.value
        else:
            waiting.append(iter(node if isinstance(node, tuple) else node.value))
            yield ""


def _entries(mapping: yaml.MappingNode, keys: list[str], prefix: str = "") -> Iterator[tuple[str, yaml.Node, int]]:
    for name, value in mapping.value:
        key = prefix + (name.value.replace("-", "_") if isinstance(name, yaml.ScalarNode) else "?")
        if any(known.startswith(f"{key}.") for known in keys) and (
            isinstance(value, yaml.MappingNode) or not value.value
        ):
            yield from _entries(value, keys, f"{key}.")
        else:
            yield key, value, name.start_mark.line + 1


def _typed(key: str, value: Any, field: FieldInfo) -> Any:
    """What pydantic cannot tell from text alone: lists, and nothing."""
    if key == ARGUMENTS and isinstance(value, str):
        return read_arguments(_compose(value.encode(), f"--{key}"), f"--{key}")
    if (row := row_kind(field)) and isinstance(value, str):
        return read_table(row, _compose(value.encode(), f"--{key}"), key, f"--{key}")
    if get_origin(field.annotation) is tuple and isinstance(value, str):
        return value.strip("[]").replace(",", " ").split()
    if isinstance(value, str) and _takes_whole_numbers(field.annotation):
        value = in_digits(value)
    return None if value in NOTHING and type(None) in get_args(field.annotation) else value


def _takes_whole_numbers(annotation: Any) -> bool:
    return annotation is int or any(map(_takes_whole_numbers, get_args(annotation)))


def _validate(kind: type[R], values: Mapping[str, Any]) -> R:
    try:
        return kind.from_flat(values)
    except ValidationError as error:
        causes: dict[str, list[str]] = {}
        for problem in error.errors():
            place = [str(part) for part in problem["loc"]] or [""]
            key = next((key for key in (".".join(place[:2]), place[0]) if key in values), "")
            subject = f"{key} is {values[key]!r:.200}" if key else place[0]
            if key and len(place) > 2 and row_kind(keys_of(kind)[key]):
                subject = f"{key}, entry {int(place[1]) + 1}, {place[2]}"
            cause = problem["msg"].removeprefix("Value error, ").replace("Input should be", "it should be")
            cause = cause.replace("a valid integer, unable to parse string as an integer", "a whole number")
            if problem["type"] == "too_short":
                # pydantic also says this of a list whose items it has refused.
                if problem["ctx"]["actual_length"] < len(problem["input"]):
                    continue
                cause = "it should not be empty" if problem["ctx"]["min_length"] == 1 else cause
            causes.setdefault(subject, []).append(cause)
        problems = [f"{subject}: {', or '.join(reasons)}".removeprefix(": ") for subject, reasons in causes.items()]
        raise UserError(f"The recipe cannot be used:{listed(problems)}") from None
