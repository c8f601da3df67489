"""Importing the class that a user has named. No other code in the package imports by a name that it is given."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from acutance.errors import UserError, suggest
from acutance.recipes.own_network import split_import_path

NetworkName = str | type[nn.Module]
"""An import path, or the class itself."""


def find_class(name: NetworkName) -> tuple[type[nn.Module], str]:
    """The class, and its import path as MODULE:CLASS."""
    if isinstance(name, type) and issubclass(name, nn.Module):
        return name, f"{name.__module__}:{name.__qualname__}"
    if not isinstance(name, str):
        given = f"the class {name.__name__}" if isinstance(name, type) else f"an object of type {type(name).__name__}"
        raise UserError(f"network= takes a subclass of nn.Module or its import path, and was given {given}.")
    try:
        module_name, class_name = split_import_path(name)
    except ValueError as error:
        raise UserError(f"The network {name!r} cannot be imported: {error}.") from None
    module = _import(module_name)
    found: Any = module
    for part in class_name.split("."):
        if not hasattr(found, part):
            networks = [key for key, value in vars(module).items() if _is_network(value)]
            place = f" ({file})" if (file := getattr(module, "__file__", None)) else ""
            hint = suggest(class_name, networks) or " Check the name."
            raise UserError(f"The module {module_name}{place} has no class {class_name}.{hint}")
        found = getattr(found, part)
    if not _is_network(found):
        raise UserError(f"{name} is not a subclass of torch.nn.Module. Name the network's class, as MODULE:CLASS.")
    return found, f"{module_name}:{class_name}"


def explain(error: BaseException) -> str:
    """One line on what a user's code raised, and at which of their lines."""
    theirs = [
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("acutance", "importlib", "torch")
    ]
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}{theirs[-1] if theirs else ''}"


def _is_network(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def _import(name: str) -> ModuleType:
    importlib.invalidate_caches()
    try:
        with _working_directory_first(name.partition(".")[0]):
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:  # The user's code can raise anything.
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            hint = suggest(name, (file.stem for file in Path.cwd().glob("*.py")))
            raise UserError(
                f"There is no module {name} in {Path.cwd()} or among the installed packages.{hint} "
                "Run the command in the folder that holds it, or add that folder to PYTHONPATH."
            ) from None
        raise UserError(f"Importing {name} failed with {explain(error)}. Mend the module.") from error


@contextmanager
def _working_directory_first(package: str) -> Iterator[None]:
    """A console script does not search the working directory. It is searched only if it holds `package`."""
    here = str(Path.cwd())
    if PathFinder.find_spec(package, [here]) is None:
        yield
        return
    sys.path.insert(0, here)
    try:
        yield
    finally:
        sys.path.remove(here)
        # Last from now on, where it hides no library, for the neighbours that the user's code imports later.
        if here not in sys.path:
            sys.path.append(here)
