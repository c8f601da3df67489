"""Plain `nn.Module`s, one system a file or folder."""

from acutance.networks.base import RestorationNetwork
from acutance.networks.d2csr import D2CSR
from acutance.networks.hytip.network import HyTIP
from acutance.networks.msresnet import MSResNet
from acutance.networks.mtu.network import MTU
from acutance.networks.restormer import Restormer
from acutance.networks.srn import SRN

__all__ = ["D2CSR", "MTU", "SRN", "HyTIP", "MSResNet", "RestorationNetwork", "Restormer"]

ARCHITECTURES: dict[str, type[RestorationNetwork]] = {
    network.architecture: network for network in (MTU, Restormer, MSResNet, SRN, D2CSR)
}
