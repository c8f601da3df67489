"""The keys that put a user's own network in place of ours. Nothing is imported here."""

from typing import Any

from pydantic import Field, field_validator

from acutance.recipes.settings import Settings

IMPORT_PATH, ARGUMENTS = "network.import_path", "network.arguments"


class ReplaceableNetwork(Settings):
    import_path: str | None = None
    """train your own nn.Module in place of ours, such as my_nets:Tiny"""
    arguments: dict[str, Any] = Field(default={})
    """for its constructor, as YAML: '{width: 16}'"""

    def sizes(self) -> dict[str, Any]:
        """The arguments of our own network's constructor."""
        return self.model_dump(exclude=set(ReplaceableNetwork.model_fields))

    @field_validator("import_path")
    @classmethod
    def _one_spelling(cls, path: str | None) -> str | None:
        return path if path is None else ":".join(split_import_path(path))


def split_import_path(path: str) -> tuple[str, str]:
    """The module and the class in `my_nets:Tiny` or `my_nets.Tiny`."""
    module, _, name = path.partition(":") if ":" in path else path.rpartition(".")
    if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ValueError("it should be MODULE:CLASS, such as nets.small:Tiny for the class Tiny in nets/small.py")
    return module, name
