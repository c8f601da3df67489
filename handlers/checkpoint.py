"""What a checkpoint holds, how it is written, and how a trainer goes on from one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine

from acutance.engine import state_of
from acutance.engine.hardware import device_of
from acutance.engine.random_state import random_state
from acutance.errors import UserError
from acutance.files import atomic_write
from acutance.handlers.upgrade import upgrade
from acutance.models.checkpoint_folder import latest_valid_checkpoint
from acutance.models.files import CHECKPOINT_FORMAT, CHECKPOINT_VERSION, describe, read_checkpoint, save_model
from acutance.models.state_dicts import load_tensors, tensors_of


def snapshot(trainer: Engine) -> dict[str, Any]:
    """The full training state, as tensors and plain values only, so that loading it runs no code."""
    state = state_of(trainer)
    return {
        "format": CHECKPOINT_FORMAT,
        "version": CHECKPOINT_VERSION,
        "step": state.iteration,
        "epoch_length": state.epoch_length,
        "updates": state.updates,
        "skipped_updates": state.skipped_updates,
        "network": describe(state.task.modules["network"]) if "network" in state.task.modules else None,
        "modules": {name: tensors_of(module) for name, module in state.task.modules.items()},
        "averaged": state.averaged() if state.averaged else None,
        "optimizers_replaced": state.optimizers_replaced,
        "optimizers": {name: optimizer.state_dict() for name, optimizer in state.optimizers.items()},
        "loss_scale": state.loss_scale.state_dict() if state.loss_scale else None,
        "handlers": {name: dict(handler.state_dict()) for name, handler in state.stateful.items()},
        "random": random_state(device_of(state.task.modules)),
        "notes": state.notes,
    }


def write_model(trainer: Engine, path: Path) -> None:
    """The module `network` alone, with its averaged weights if the run keeps them."""
    state = state_of(trainer)
    if state.iteration < state.model_steps.get(path, 0):
        return
    averaged = state.averaged()["network"] if state.averaged else None
    save_model(state.task.modules["network"], path, state.iteration, averaged)


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    with atomic_write(path) as partial, partial.open("wb") as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:
            # After a failed write, torch fails again as it closes the archive, which hides the cause.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def resume(trainer: Engine, source: str | Path, *, handlers: bool = True) -> int:
    """Have the trainer's next run go on from a checkpoint, and return its step.

    `source` is a `.pt` file, or a folder whose latest valid checkpoint is taken. A folder that has none gives 0, so
    the same script starts a run and continues it. With `handlers=False`, best lists and logs start afresh.

    Example:
        step = resume(trainer, "out/checkpoints")
    """
    path = Path(source)
    if path.suffix != ".pt" or path.is_dir():
        if (found := latest_valid_checkpoint(path)) is None:
            return 0
        newest, checkpoint = found
        path = newest.path
        if idist.get_rank() == 0:
            newest.set_damaged_aside()
    else:
        checkpoint = read_checkpoint(path)
    checkpoint, state = upgrade(checkpoint), state_of(trainer)
    for kind, mine in (("modules", state.task.modules), ("optimizers", state.optimizers)):
        if set(checkpoint[kind]) != set(mine):
            raise UserError(f"{path} holds the {kind} {sorted(checkpoint[kind])}, but this task has {sorted(mine)}.")
    for name, module in state.task.modules.items():
        load_tensors(module, checkpoint["modules"][name], path)
    # Optimisers that a phase has built are built again when the run starts, and get their states then.
    postponed = checkpoint["optimizers"] if checkpoint["optimizers_replaced"] else {}
    for name in state.optimizers.keys() - postponed:
        state.optimizers[name].load_state_dict(checkpoint["optimizers"][name])
    if state.loss_scale and checkpoint["loss_scale"]:
        state.loss_scale.load_state_dict(checkpoint["loss_scale"])
    state.updates, state.skipped_updates = checkpoint["updates"], checkpoint["skipped_updates"]
    state.resumed = {
        "step": checkpoint["step"],
        "epoch_length": checkpoint["epoch_length"],
        "handlers": checkpoint["handlers"],
        "same_run": handlers,
        "random": checkpoint["random"],
        "optimizers": postponed,
    }
    return int(checkpoint["step"])
