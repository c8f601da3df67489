"""Chen et al., "HyTIP: Hybrid Temporal Information Propagation for Masked Conditional Residual Video Coding"."""

from acutance.systems.hytip.network.hytip import HyTIP

__all__ = ["HyTIP"]
