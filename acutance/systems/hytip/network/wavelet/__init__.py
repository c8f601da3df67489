"""HyTIP around a fixed wavelet: a small network that a CPU can train, and decodes to the same bits anywhere."""
