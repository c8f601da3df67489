"""Importing this registers both networks."""

from acutance.systems.deepdeblur.network.msresnet import MSResNet
from acutance.systems.deepdeblur.network.multiscale import MultiScaleNetwork
from acutance.systems.deepdeblur.network.srn import SRN

__all__ = ["SRN", "MSResNet", "MultiScaleNetwork"]
