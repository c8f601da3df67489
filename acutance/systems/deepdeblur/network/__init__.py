"""Importing this registers the networks."""

from acutance.systems.deepdeblur.network.gated_srn import GatedSRN
from acutance.systems.deepdeblur.network.msresnet import MSResNet
from acutance.systems.deepdeblur.network.multiscale import MultiScaleNetwork
from acutance.systems.deepdeblur.network.srn import SRN

__all__ = ["SRN", "GatedSRN", "MSResNet", "MultiScaleNetwork"]
