"""The model that a command's flags name."""

from argparse import Namespace
from pathlib import Path

from acutance.console import say
from acutance.models.checkpoint_folder import chosen_file
from acutance.models.files import step_of_model
from acutance.models.loading import load_model
from acutance.models.named import RUN_MODELS
from acutance.models.network import RestorationNetwork


def model_from(flags: Namespace, file: Path | None = None) -> RestorationNetwork:
    """`file` stands in for the one that the flags choose."""
    if not (file or flags.checkpoint) and _never_improved(flags.model):
        say(f"Note: the best model of {flags.model} is that of step 0. --checkpoint last takes the trained one.")
    file = file or chosen_file(flags.model, flags.checkpoint)
    return load_model(file, flags.network, radius=flags.radius, pixel_range=flags.pixel_range)


def _never_improved(run: Path) -> bool:
    best, last = (run / name for name in RUN_MODELS)
    return step_of_model(best) == 0 and bool(step_of_model(last))
