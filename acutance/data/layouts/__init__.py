"""Recognising a dataset's layout, pairing its sides, and choosing its splits."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.data.layouts.finding import find_data
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["find_data"]
