"""The model that a command's flags name."""

from argparse import Namespace
from pathlib import Path

from acutance.model_choice import adjusted, chosen_file
from acutance.networks import RestorationNetwork
from acutance.weights import load_model


def model_from(flags: Namespace, file: Path | None = None) -> RestorationNetwork:
    """`file` stands in for the one that the flags choose."""
    network = load_model(file or chosen_file(flags.model, flags.checkpoint), flags.network)
    return adjusted(network, flags.radius, flags.pixel_range)
