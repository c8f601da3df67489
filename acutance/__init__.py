"""Train and run image and video restoration models on one small PyTorch-Ignite engine."""

from typing import TYPE_CHECKING, Any

from acutance.errors import UserError

if TYPE_CHECKING:
    from acutance.model import load

__all__ = ["UserError", "load"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts without torch.
    if name == "load":
        from acutance.model import load

        return load
    raise AttributeError(f"module 'acutance' has no attribute {name!r}")
