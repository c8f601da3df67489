"""Classes by the names that files store. Only a class that has been imported is here, so no file runs code."""

import pkgutil
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Generic, TypeVar

T = TypeVar("T")


class Registry(dict[str, type[T]], Generic[T]):
    def register(self, kind: type[T], name: str | None = None) -> str:
        """Ours go by `name`, and all others by their import path. So a subclass is never stored as its parent."""
        name = name if name and kind.__module__.startswith("acutance.") else import_path_of(kind)
        self[name] = kind
        return name


def import_path_of(kind: type) -> str:
    """MODULE:CLASS. A script's classes go by the name under which another program would import the script."""
    module = kind.__module__
    if module in ("__main__", "__mp_main__"):
        script = sys.modules[module]
        module = getattr(script.__spec__, "name", None) or Path(getattr(script, "__file__", "__main__")).stem
    return f"{module}:{kind.__qualname__}"


def split_import_path(path: str) -> tuple[str, str]:
    """The module or its file, and the class, in `my_nets:Tiny`, `my_nets.Tiny` or `code/my_nets.py:Tiny`."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if not re.fullmatch(r".+\.py|\w[\w-]*(\.\w+)*", module) or not all(map(str.isidentifier, name.split("."))):
        raise ValueError("it should be MODULE:CLASS or FILE.py:CLASS, such as nets.small:Tiny or nets/small.py:Tiny")
    return module, name


def is_import_path(text: str) -> bool:
    """Users paste it into a shell, so a file may offer nothing but a well-formed one."""
    return bool(re.fullmatch(r"\w[\w.-]*:[\w.]+", text))


def modules_of(package: str) -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(import_module(package).__path__))


def from_each_system(module: str) -> list[ModuleType]:
    """Imports `module` from the systems that have one. They are found by listing their folder."""
    names = (f"acutance.systems.{system}.{module}" for system in modules_of("acutance.systems"))
    return [import_module(name) for name in names if find_spec(name)]
