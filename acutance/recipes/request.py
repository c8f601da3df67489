"""A recipe as it was asked for: the files' layers and the flags, before anything is merged or scaled."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self, TypeVar

from acutance.errors import UserError
from acutance.recipes.base import INTERVALS, Recipe
from acutance.recipes.network import IMPORT_PATH
from acutance.recipes.reading import Layer, build_recipe, read_layers

R = TypeVar("R", bound=Recipe)

VERSION = 1
_LENGTHS = ("steps", "epochs")
_EITHER = [_LENGTHS, ("data", "datasets"), *((key, f"{key}_epochs") for key in INTERVALS)]


@dataclass(frozen=True)
class Request:
    layers: list[Layer]
    flags: Layer

    def build(self, kind: type[R], *, flags_reach_phases: bool = True) -> R:
        """`--lr` and its like come last, so that they also override phases that are a flag themselves."""
        last = {key: value for key, value in self.flags.items() if key in kind.PHASE_KEYS and flags_reach_phases}
        return build_recipe(kind, [*self.layers, self.flags, *[last] * ("phases" in self.flags)])

    def as_text(self) -> str:
        return json.dumps({"version": VERSION, "layers": self.layers, "flags": self.flags})

    @classmethod
    def from_text(cls, text: str, source: object, kind: type[Recipe]) -> Self:
        content = json.loads(text)
        if content["version"] != VERSION:
            raise UserError(f"{source} has format version {content['version']}. Upgrade acutance.")
        stored = (*content["layers"], content["flags"])
        *layers, flags = ({kind.present_name(key): value for key, value in layer.items()} for layer in stored)
        return cls(layers, flags)

    def amended(self, layers: list[Layer] | None, flags: Layer, free: Collection[str]) -> "Request":
        """With what a later command says. What it leaves unsaid stays, and `None` leaves the whole recipe unsaid.

        A stored flag gives way only where a recipe file has changed. `free` keys outlast a file that drops them.
        """
        before, now = _merged(self.layers), _merged(self.layers if layers is None else layers)
        said = {*flags, *(key for key in now if now[key] != before.get(key))}
        if layers is not None and IMPORT_PATH in now:
            said.add(IMPORT_PATH)  # A stored flag never chooses what is imported.
        said |= {key for pair in _EITHER if said.intersection(pair) for key in pair}
        kept = {key: value for key, value in before.items() if key in free and key not in now} | self.flags
        return Request(
            self.layers if layers is None else layers, {k: v for k, v in kept.items() if k not in said} | flags
        )

    def unchanged_since(self, earlier: "Request", kind: type[Recipe]) -> set[str]:
        """The keys for which both ask the same. Positions are compared at one length, since they scale with it."""
        flags = {key: value for key, value in self.flags.items() if key not in _LENGTHS}
        flags |= {key: value for key, value in earlier.flags.items() if key in _LENGTHS}
        before, asked = earlier.build(kind).flat(), self.build(kind).flat()
        now = Request(self.layers, flags).build(kind).flat() | {key: asked[key] for key in _LENGTHS}
        changed = {key for key in now if now[key] != before[key]}
        return now.keys() - changed - {key for pair in _EITHER if changed.intersection(pair) for key in pair}


def layers_named(kind: type[Recipe], name: str, flags: Layer, edition: object = None) -> list[Layer]:
    """Of the edition given, or else of the one that suits the network which is asked for."""
    layers = read_layers(kind, name, edition=edition)
    if edition is None and kind.FIRST_EDITION_FOR:
        asked = Request(layers, flags).build(kind).flat()["network.architecture"]
        return read_layers(kind, name, edition=1) if asked == kind.FIRST_EDITION_FOR else layers
    return layers


def _merged(layers: list[Layer]) -> Layer:
    """As stored, where a tuple is a list."""
    return dict(json.loads(json.dumps({key: value for layer in layers for key, value in layer.items()})))
