"""The model that a command's flags name."""

from argparse import Namespace

from acutance.errors import UserError
from acutance.networks import MTU, RestorationNetwork
from acutance.networks.mtu.network import MAX_RADIUS
from acutance.weights import load_model


def model_from(flags: Namespace) -> RestorationNetwork:
    network = load_model(flags.model)
    if flags.radius is not None:
        if not isinstance(network, MTU) or not 0 <= flags.radius <= MAX_RADIUS:
            raise UserError(f"--radius is {flags.radius}. It takes 0 to {MAX_RADIUS}, and only for an MTU model.")
        network.radius = flags.radius
    return network
