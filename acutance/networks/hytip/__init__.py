"""Chen et al., "HyTIP: Hybrid Temporal Information Propagation for Masked Conditional Residual Video Coding"."""
