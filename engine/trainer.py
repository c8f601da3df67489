"""The one training loop."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from ignite import distributed as idist
from ignite.engine import Engine, Events
from torch import Tensor
from torch.optim import Optimizer

from acutance.engine.batches import StandIn, count_samples, to_device
from acutance.engine.events import TrainerEvents
from acutance.engine.gradients import GradientBuffer
from acutance.engine.loaders import TrainingLoader
from acutance.engine.precision import LossScale, autocast, choose_precision
from acutance.engine.replicas import copy_from_first_process, device_of, place
from acutance.engine.state import PendingUpdate, TrainerState, state_of
from acutance.engine.task import Context, Task, Update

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
) -> Engine:
    """An Ignite engine whose iteration makes all of one batch's updates.

    Args:
        optimizers: one for each of the task's parameter groups, by name. A task with one group needs no name.
        precision: fp32, bf16, fp16 (with loss scaling) or auto.
        device: where to move the task's modules. Batches follow the modules.
        seed: if given, torch is reseeded from (seed, step, process) at each step, so that noise drawn inside the
            task is the same after a resume.
    """
    groups = list(task.parameter_groups())
    if isinstance(optimizers, Optimizer):
        optimizers = {groups[0]: optimizers}
    if set(optimizers) != set(groups):
        raise ValueError(f"the task needs one optimiser for each of {groups}: pass a dict with these keys")
    place(task.modules, device)
    precision = choose_precision(precision, device_of(task.modules))

    trainer = Engine(_Step(precision, seed))
    trainer.logger = QUIET_LOGGER
    trainer.state = TrainerState(task, optimizers, LossScale() if precision == "fp16" else None)
    counters = {TrainerEvents.GRADIENTS_READY: "updates", TrainerEvents.UPDATE_COMPLETED: "updates"}
    trainer.register_events(*TrainerEvents, event_to_attr=counters)
    trainer.add_event_handler(Events.STARTED, _start)
    trainer.add_event_handler(Events.TERMINATE, _announce_suspension)
    return trainer


def _start(trainer: Engine) -> None:
    state = state_of(trainer)
    if state.resumed is not None:
        # Counters are set here, not before `run`, which would start a finished run again from its first step.
        state.iteration = state.resumed["step"]
        state.epoch = state.iteration // (state.epoch_length or state.resumed["epoch_length"] or state.iteration + 1)
        for name, saved in state.resumed["handlers"].items():
            if name in (state.stateful if state.resumed["same_run"] else state.shaping_learning):
                state.stateful[name].load_state_dict(saved)
        for name, saved in state.resumed["optimizers"].items():
            state.optimizers[name].load_state_dict(saved)
        state.resumed = None
    if isinstance(state.dataloader, TrainingLoader):
        state.dataloader.seek(state.iteration)
    state.task.modules.train()
    copy_from_first_process(chain(state.task.modules.parameters(), state.task.modules.buffers()))


def _announce_suspension(trainer: Engine) -> None:
    if trainer.should_terminate == "skip_completed":
        trainer.fire_event(TrainerEvents.SUSPENDED)


class _Step:
    def __init__(self, precision: str, seed: int | None) -> None:
        self._precision, self._seed = precision, seed
        self._buffers: dict[tuple[str, ...], tuple[object, GradientBuffer]] = {}

    def __call__(self, trainer: Engine, batch: Any) -> dict[str, float]:
        state = state_of(trainer)
        device = device_of(state.task.modules)
        step = state.iteration - 1
        if self._seed is not None:
            _reseed(self._seed, step, device)
        batch, samples = (batch.batch, 0) if isinstance(batch, StandIn) else (batch, count_samples(batch) or 1)
        updates = iter(state.task.updates(to_device(batch, device), Context(step, state.loss_weights, state.settings)))
        statistics = list(state.task.modules.buffers())

        applied: dict[str, list[Tensor]] = defaultdict(list)
        skipped: dict[str, list[Tensor]] = defaultdict(list)
        while True:
            before = [tensor.clone() for tensor in statistics]
            with autocast(self._precision, device):
                update = next(updates, None)
            if update is None:
                break
            self._apply(trainer, update, samples)
            state.pictures = update.pictures or state.pictures
            if state.update.skipped:
                # A bad batch has already passed through any running statistics.
                for tensor, earlier in zip(statistics, before, strict=True):
                    tensor.copy_(earlier)
            for name, value in state.update.values.items():
                (skipped if state.update.skipped else applied)[name].append(value)
        copy_from_first_process(statistics)

        logged = applied or skipped
        means = [torch.stack(values).mean() for values in logged.values()]
        return dict(zip(logged, torch.stack(means).tolist() if means else [], strict=True))

    def _apply(self, trainer: Engine, update: Update, samples: int) -> None:
        state = state_of(trainer)
        gradients = self._prepare(state, update, samples)
        state.updates += 1
        if state.loss_scale is not None:
            overflowed = not state.update.gradients_finite
            if state.update.loss.isfinite():
                state.loss_scale.observe(overflowed)
            if overflowed:
                state.update.skip("fp16 overflow")
        trainer.fire_event(TrainerEvents.GRADIENTS_READY)
        if state.update.skipped:
            state.skipped_updates += 1
            return
        for name, by_weight in gradients.items():
            for weight in _weights(state.optimizers[name]):
                gradient = by_weight.get(weight)
                weight.grad = None if gradient is None else gradient.to(weight.dtype)
            state.optimizers[name].step()
        trainer.fire_event(TrainerEvents.UPDATE_COMPLETED)

    def _prepare(self, state: TrainerState, update: Update, samples: int) -> dict[str, dict[Tensor, Tensor]]:
        """Take and average the gradients, and describe them to handlers in `state.update`."""
        terms = {term: value for named in update.losses.values() for term, value in named.items()}
        losses = {name: _weighted_sum(named, state.loss_weights) for name, named in update.losses.items()}
        values = {
            "loss": torch.stack([loss.detach().to(device_of(state.task.modules)) for loss in losses.values()]).sum(),
            **{f"loss/{term}": value for term, value in terms.items()},
            **update.values,
        }
        learning = {
            name: weights
            for name, loss in losses.items()
            if loss.requires_grad and (weights := [w for w in _weights(state.optimizers[name]) if w.requires_grad])
        }
        local = torch.stack([value.detach().float().reshape(()) for value in values.values()])

        layout = (len(values), local.device, [(id(w), w.dtype) for weights in learning.values() for w in weights])
        if tuple(learning) not in self._buffers or self._buffers[tuple(learning)][0] != layout:
            self._buffers[tuple(learning)] = layout, GradientBuffer(learning, len(values), like=local)
        _, buffer = self._buffers[tuple(learning)]
        scale = state.loss_scale.scale if state.loss_scale else 1.0
        gradients, means = buffer.compute({name: losses[name] for name in learning}, local, samples, scale)

        state.update = PendingUpdate(
            loss=means[0],
            gradients={name: list(by_weight.values()) for name, by_weight in gradients.items()},
            gradients_finite=buffer.finite(),
            values=dict(zip(values, means, strict=True)),
        )
        return gradients


def _weighted_sum(terms: Mapping[str, Tensor], weights: Mapping[str, float]) -> Tensor:
    """A term of weight 0 is left out, so that it costs no backward pass and its NaN spoils nothing."""
    weighted = [weights.get(name, 1.0) * term for name, term in terms.items() if weights.get(name, 1.0) != 0]
    return sum(weighted[1:], start=weighted[0]).reshape(()) if weighted else torch.zeros(())


def _weights(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _reseed(seed: int, step: int, device: torch.device) -> None:
    value = int(np.random.SeedSequence([seed, step, idist.get_rank()]).generate_state(1)[0])
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(value)
