"""The one training loop."""

import logging
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from ignite import distributed as idist
from ignite.engine import Engine, Events, EventsList, RemovableEventHandle
from torch.optim import Optimizer

from acutance.engine.distributed.collectives import barrier
from acutance.engine.events import TrainerEvents
from acutance.engine.hardware import device_of
from acutance.engine.loaders import TrainingLoader
from acutance.engine.precision import LossScale, choose_precision
from acutance.engine.random_state import set_random_state
from acutance.engine.replicas import broadcast_tensors, place
from acutance.engine.state import TrainerState, state_of
from acutance.engine.step import Step
from acutance.engine.stopping import Stopping
from acutance.engine.task import Task

# Ignite logs each exception before raising it. Without a handler of its own, that prints the message twice more.
QUIET_LOGGER = logging.getLogger("acutance.engine")
QUIET_LOGGER.addHandler(logging.NullHandler())


def create_trainer(
    task: Task,
    optimizers: Optimizer | Mapping[str, Optimizer],
    *,
    precision: str = "fp32",
    device: str | torch.device | None = None,
    seed: int | None = None,
    accumulate: int = 1,
) -> Engine:
    """An Ignite engine whose iteration makes all of one batch's updates.

    Args:
        optimizers: one for each of the task's parameter groups, by name. A task with one group needs no name.
        precision: fp32, bf16, fp16 (with loss scaling) or auto.
        device: where to move the task's modules. Batches follow the modules.
        seed: if given, the global generators are reseeded from (seed, step, process) at each step, so that noise drawn
            inside the task is the same after a resume, on any number of processes.
        accumulate: cut each batch into this many parts, to save memory. Every update is that of the whole batch.
    """
    if accumulate < 1:
        raise ValueError("accumulate must be at least 1")
    groups = list(task.parameter_groups())
    if isinstance(optimizers, Optimizer):
        optimizers = {groups[0]: optimizers}
    if set(optimizers) != set(groups):
        raise ValueError(f"the task needs one optimiser for each of {groups}: pass a dict with these keys")
    place(task.modules, device)
    precision = choose_precision(precision, device_of(task.modules))

    trainer = _Trainer(Step(precision, seed, accumulate))
    trainer.logger = QUIET_LOGGER
    trainer.state = TrainerState(task, optimizers, LossScale() if precision == "fp16" else None)
    # Ignite's loggers and event filters count each event by one of the state's attributes.
    counters = {TrainerEvents.GRADIENTS_READY: "updates", TrainerEvents.UPDATE_COMPLETED: "updates"}
    trainer.register_events(*TrainerEvents, event_to_attr=dict.fromkeys(TrainerEvents, "iteration") | counters)
    trainer.add_event_handler(Events.STARTED, _start)
    Stopping().attach(trainer)
    return trainer


class _Trainer(Engine):
    """Keeps `state.listeners` up to date, since Ignite has no public list of an engine's handlers."""

    def add_event_handler(
        self, event_name: Any, handler: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> RemovableEventHandle:
        handle = super().add_event_handler(event_name, handler, *args, **kwargs)
        # Ignite calls this method again for each event of a list.
        if not isinstance(event_name, EventsList):
            state_of(self).listeners.append((event_name, handler))
        return handle

    def remove_event_handler(self, handler: Callable[..., Any], event_name: Any) -> None:
        super().remove_event_handler(handler, event_name)
        state = state_of(self)
        state.listeners = [listener for listener in state.listeners if listener != (event_name, handler)]


def _start(trainer: Engine) -> None:
    state = state_of(trainer)
    if state.resumed is None and state.iteration == 0:
        state.rates.adopt()
    if state.resumed is not None:
        # Counters are set here, not before `run`, which would start a finished run again from its first step.
        state.iteration = state.resumed["step"]
        state.epoch = state.iteration // (state.epoch_length or state.resumed["epoch_length"] or state.iteration + 1)
        for name, saved in state.resumed["handlers"].items():
            if name in (state.stateful if state.resumed["same_run"] else state.shaping_learning):
                state.stateful[name].load_state_dict(saved)
        for name, saved in state.resumed["optimizers"].items():
            state.optimizers[name].load_state_dict(saved)
        if state.resumed["random"] is not None and idist.get_rank() == 0:
            set_random_state(state.resumed["random"], device_of(state.task.modules))
        state.resumed = None
    if isinstance(state.dataloader, TrainingLoader):
        state.dataloader.seek(state.iteration)
    state.task.modules.train()
    # Reading a checkpoint can take each process its own time.
    barrier()
    broadcast_tensors(chain(state.task.modules.parameters(), state.task.modules.buffers()))
