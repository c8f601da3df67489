"""The model that a command's flags name."""

from argparse import Namespace
from pathlib import Path

from acutance.models.checkpoint_folder import chosen_file
from acutance.models.loading import load_model
from acutance.models.network import RestorationNetwork


def model_from(flags: Namespace, file: Path | None = None) -> RestorationNetwork:
    """`file` stands in for the one that the flags choose."""
    file = file or chosen_file(flags.model, flags.checkpoint)
    return load_model(file, flags.network, radius=flags.radius, pixel_range=flags.pixel_range)
