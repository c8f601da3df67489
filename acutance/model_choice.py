"""Which of a run's models is meant, and the settings that its file does not fix."""

from pathlib import Path

from acutance.errors import UserError
from acutance.handlers.checkpoint_folder import stored_checkpoints
from acutance.networks import MTU, MSResNet, RestorationNetwork
from acutance.networks.mtu.network import MAX_RADIUS


def adjusted(network: RestorationNetwork, radius: int | None, pixel_range: int | None) -> RestorationNetwork:
    if radius is not None:
        if not isinstance(network, MTU) or not 0 <= radius <= MAX_RADIUS:
            raise UserError(f"--radius is {radius}. It takes 0 to {MAX_RADIUS}, and only for an MTU model.")
        if network.align and radius and not network.radius:
            raise UserError("--radius is for block matching, and this model was trained with optical flow alone.")
        network.radius = radius
    if pixel_range is not None:
        if not isinstance(network, MSResNet):
            raise UserError(f"--pixel-range is only for an MSResNet, and this model is a {network.architecture}.")
        network.pixel_range = pixel_range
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
