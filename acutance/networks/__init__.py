"""Plain `nn.Module`s, one system a file or folder."""

from acutance.networks.base import RestorationNetwork
from acutance.networks.mtu.network import MTU

__all__ = ["MTU", "RestorationNetwork"]

ARCHITECTURES: dict[str, type[RestorationNetwork]] = {network.architecture: network for network in (MTU,)}
