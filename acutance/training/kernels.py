"""Fitting the kernels to a run's patches.

Compilation and cuDNN's search for its fastest algorithms both cost time for each new shape. So they are for training
steps alone: validation's images have any size, and its scores stay those of `acutance evaluate`.
"""

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events

from acutance.console import say
from acutance.engine import state_of
from acutance.models.compiling import compile_blocks, pays_back
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags


def compile_for_training(recipe: Recipe, flags: Flags, trainer: Engine, evaluator: Engine) -> bool:
    """As the flags ask, or else where it pays. Returns whether anything is compiled."""
    asked, pixels = flags.compile, recipe.training_pixels / idist.get_world_size()
    is_compiled = False
    for network in state_of(trainer).task.modules.values():
        if asked or (asked is None and pays_back(network, pixels)):
            is_compiled |= compile_blocks(network, required=bool(asked))
    if is_compiled:
        say("The network is compiled, which can make the first step take a few minutes (--no-compile)")
        evaluator.add_event_handler(Events.STARTED, lambda: torch.compiler.set_stance("force_eager"))
        evaluator.add_event_handler(Events.COMPLETED | Events.TERMINATE, lambda: torch.compiler.set_stance("default"))
    return is_compiled


def search_algorithms_in_steps(trainer: Engine) -> None:
    def search(is_on: bool) -> None:
        torch.backends.cudnn.benchmark = is_on

    trainer.add_event_handler(Events.ITERATION_STARTED, search, True)
    trainer.add_event_handler(Events.ITERATION_COMPLETED, search, False)
