"""The model that a command's flags name."""

from argparse import Namespace
from pathlib import Path

from acutance.errors import UserError
from acutance.handlers.checkpoint import stored_checkpoints
from acutance.networks import MTU, MSResNet, RestorationNetwork
from acutance.networks.mtu.network import MAX_RADIUS
from acutance.weights import load_model


def model_from(flags: Namespace, file: Path | None = None) -> RestorationNetwork:
    """`file` stands in for the one that the flags choose."""
    return adjusted(load_model(file or chosen_file(flags.model, flags.checkpoint)), flags)


def adjusted(network: RestorationNetwork, flags: Namespace) -> RestorationNetwork:
    if flags.radius is not None:
        if not isinstance(network, MTU) or not 0 <= flags.radius <= MAX_RADIUS:
            raise UserError(f"--radius is {flags.radius}. It takes 0 to {MAX_RADIUS}, and only for an MTU model.")
        network.radius = flags.radius
    if flags.pixel_range is not None:
        if not isinstance(network, MSResNet):
            raise UserError(f"--pixel-range is only for an MSResNet, and this model is a {network.architecture}.")
        network.pixel_range = flags.pixel_range
    return network


def checkpoints_of(run: Path, flag: str) -> dict[int, Path]:
    if not (stored := stored_checkpoints(run / "checkpoints")):
        raise UserError(f"{flag} needs a run folder with checkpoints, and {run} is none. Name the run's folder.")
    return stored


def chosen_file(model: Path, checkpoint: str | int | None) -> Path:
    if checkpoint is None:
        return model
    if isinstance(checkpoint, str) and (model / f"{checkpoint}.safetensors").is_file():
        return model / f"{checkpoint}.safetensors"
    stored = checkpoints_of(model, "--checkpoint")
    if checkpoint == "last":
        return stored[max(stored)]
    if isinstance(checkpoint, str) or checkpoint not in stored:
        steps = ", ".join(map(str, stored))
        raise UserError(f"{model} has no checkpoint {checkpoint}. Use --checkpoint last, or one of the steps {steps}.")
    return stored[checkpoint]
