"""Train and run image and video restoration models on one small PyTorch-Ignite engine."""

__version__ = "0.1.0"
