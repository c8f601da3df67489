"""Importing on first use, so that `--help` and a mistyped flag need no torch."""

import ast
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from inspect import getsource
from typing import Any


def lazy_imports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__` (PEP 562), for the imports that it shows to type checkers."""
    module = sys.modules[package]
    imports = (node for node in ast.walk(ast.parse(getsource(module))) if isinstance(node, ast.ImportFrom))
    homes = {alias.asname or alias.name: (str(node.module), alias.name) for node in imports for alias in node.names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=module)
        home, original = homes[name]
        setattr(module, name, value := getattr(import_module(home), original))
        return value

    return find, lambda: sorted({*vars(module), *homes})


@contextmanager
def importing_torch() -> Iterator[None]:
    """For a command's first import of it. The garbage collector would search its million objects again and again."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
