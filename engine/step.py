"""One step: all the updates that a task makes of one batch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
import torch
from ignite import distributed as idist
from ignite.engine import Engine
from torch import Tensor
from torch.optim import Optimizer

from acutance.engine.batches import DummyBatch, count_samples, split, to_device
from acutance.engine.events import TrainerEvents
from acutance.engine.gradients import GradientBuffer
from acutance.engine.hardware import device_of
from acutance.engine.optimizers import skips_on_device, step_unless
from acutance.engine.precision import autocast, without_tf32
from acutance.engine.random_state import seed_generators
from acutance.engine.replicas import broadcast_tensors
from acutance.engine.state import PendingUpdate, TrainerState, state_of
from acutance.engine.task import Context, Update
from acutance.errors import UserError

_MOST_IDLE_STEPS = 50
_Gradients = dict[str, dict[Tensor, Tensor]]
_Part = tuple[Iterator[Update], float]
"""The updates of a part of the batch, and its share of the samples."""


class Step:
    """To accumulate, the parts' generators advance in lockstep, so that each sees the weights that the whole would."""

    def __init__(self, precision: str, seed: int | None, accumulate: int) -> None:
        self._precision, self._seed, self._accumulate = precision, seed, accumulate
        self._buffers: dict[tuple[str, ...], tuple[object, GradientBuffer]] = {}
        self._idle_steps = 0

    def __call__(self, trainer: Engine, batch: Any) -> dict[str, float]:
        state = state_of(trainer)
        device = device_of(state.task.modules)
        context = Context(state.iteration - 1, state.loss_weights, state.settings)
        if self._seed is not None:
            entropy = np.random.SeedSequence([self._seed, context.step, idist.get_rank()])
            seed_generators(int(entropy.generate_state(1)[0]), device)
        batch, samples = (batch.batch, 0) if isinstance(batch, DummyBatch) else (batch, count_samples(batch) or 1)
        pieces = split(to_device(batch, device), self._accumulate)
        shares = [count_samples(piece) / count_samples(batch) for piece in pieces] if len(pieces) > 1 else [1.0]
        parts = [(iter(state.task.updates(piece, context)), share) for piece, share in zip(pieces, shares, strict=True)]
        statistics = list(state.task.modules.buffers())

        made: list[PendingUpdate] = []
        while True:
            before = [tensor.clone() for tensor in statistics]
            if (gradients := self._prepare(state, parts, samples, device)) is None:
                break
            undecided = _apply(trainer, gradients)
            # A bad batch has already passed through any running statistics.
            if undecided is not None or state.update.reason:
                for tensor, earlier in zip(statistics, before, strict=True):
                    tensor.copy_(earlier if undecided is None else earlier.where(undecided, tensor))
            made.append(state.update)
        self._require_learning(state, made)
        broadcast_tensors(statistics)
        state.rates.settle()
        return _outcome(state, made, device)

    def _require_learning(self, state: TrainerState, made: Sequence[PendingUpdate]) -> None:
        """Loss weights may start at 0, and a later batch may have nothing to teach. Neither may last."""
        if any(any(update.gradients.values()) for update in made):
            self._idle_steps = 0
            return
        self._idle_steps += 1
        terms = {name.removeprefix("loss/") for update in made for name in update.values if name.startswith("loss/")}
        weighted = sorted(term for term in terms if state.loss_weights.get(term, 1.0))
        if not made:
            cause = "The task's `updates` yields nothing."
        elif not weighted:
            cause = f"Every term of the loss has the weight 0: {', '.join(sorted(terms))}."
        else:
            cause = (
                f"The loss ({', '.join(weighted)}) depends on no weight that its optimiser may change. Look for "
                "detach, no_grad, frozen modules, or an optimiser of another network."
            )
        is_hopeless_start = state.iteration == 1 and (weighted or not made)
        if is_hopeless_start or self._idle_steps in (_MOST_IDLE_STEPS, state.max_iters):
            raise UserError(f"Nothing learns at step {state.iteration:,}. {cause}")

    def _prepare(
        self, state: TrainerState, parts: Sequence[_Part], samples: int, device: torch.device
    ) -> _Gradients | None:
        """The next update's averaged gradients, described to handlers in `state.update`. None after the last."""
        taken = [self._take(state, *part, device, is_first=index == 0) for index, part in enumerate(parts)]
        if any(other != taken[0] for other in taken):
            raise ValueError("to accumulate, every part of a batch must make the same updates, with the same terms")
        if taken[0] is None:
            return None
        buffer, names = taken[0]
        own_loss = buffer.local_values()[0].clone() if idist.get_world_size() > 1 else None
        gradients, means = buffer.average(samples, _scale(state))
        state.update = PendingUpdate(
            loss=means[0],
            gradients={name: list(by_weight.values()) for name, by_weight in gradients.items()},
            gradients_finite=buffer.finite(),
            values=dict(zip(names, means, strict=True)),
            own_loss=means[0] if own_loss is None else own_loss,
        )
        return gradients

    def _take(
        self, state: TrainerState, updates: Iterator[Update], share: float, device: torch.device, *, is_first: bool
    ) -> tuple[GradientBuffer, list[str]] | None:
        """Add one part's next update to its buffer. Returns that, and the names of the values in it."""
        with autocast(self._precision, device):
            update = next(updates, None)
        if update is None:
            return None
        if not any(update.losses.values()):
            raise UserError(
                f"{type(state.task).__name__} has made an update without a loss term, so nothing would learn. "
                'Give it one, as in Update({"network": {"l1": loss}}).'
            )
        losses = {name: _weighted_sum(named, state.loss_weights) for name, named in update.losses.items()}
        values = {
            "loss": _total([_scalar(loss, device) for loss in losses.values()]),
            **{f"loss/{term}": value for named in update.losses.values() for term, value in named.items()},
            **update.values,
        }
        learning = {
            name: weights
            for name, loss in losses.items()
            if loss.requires_grad and (weights := [w for w in _weights(state.optimizers[name]) if w.requires_grad])
        }
        local = torch.stack([_scalar(value, device).float() for value in values.values()])
        buffer = self._buffer(learning, local)
        if is_first:
            buffer.clear()
            state.images = update.images or state.images
        with without_tf32():
            buffer.add({name: losses[name] for name in learning}, local, share, _scale(state))
        return buffer, list(values)

    def _buffer(self, learning: Mapping[str, Sequence[Tensor]], values: Tensor) -> GradientBuffer:
        layout = (len(values), values.device, [(id(w), w.dtype) for weights in learning.values() for w in weights])
        if tuple(learning) not in self._buffers or self._buffers[tuple(learning)][0] != layout:
            self._buffers[tuple(learning)] = layout, GradientBuffer(learning, len(values), like=values)
        return self._buffers[tuple(learning)][1]


def _apply(trainer: Engine, gradients: _Gradients) -> Tensor | None:
    """Step the optimisers. If only the device knows whether it has skipped that, returns its verdict."""
    state = state_of(trainer)
    state.updates += 1
    if state.loss_scale is not None:
        overflowed = not state.update.gradients_finite
        if state.update.loss.isfinite():
            state.loss_scale.observe(overflowed)
        if overflowed:
            state.update.skip("fp16 overflow")
    trainer.fire_event(TrainerEvents.GRADIENTS_READY)
    # Handlers of the next event are promised that the update was made.
    must_know = state.has_listener(TrainerEvents.UPDATE_COMPLETED) or not all(
        skips_on_device(state.optimizers[name]) for name in gradients
    )
    if state.update.skipped if must_know else state.update.reason:
        return None
    conditions = [condition for condition, _ in state.update.conditions]
    undecided = reduce(torch.logical_or, conditions) if conditions else None
    flag = None if undecided is None else undecided.float()
    for name, by_weight in gradients.items():
        for weight in _weights(state.optimizers[name]):
            gradient = by_weight.get(weight)
            if gradient is not weight.grad:
                weight.grad = None if gradient is None else gradient.to(weight.dtype)
        step_unless(state.optimizers[name], flag)
    trainer.fire_event(TrainerEvents.UPDATE_COMPLETED)
    return undecided


def _outcome(state: TrainerState, updates: Sequence[PendingUpdate], device: torch.device) -> dict[str, float]:
    """Count the skipped updates, and average the others' values, with one wait for the device."""
    scalars = [condition for update in updates for condition, _ in update.conditions]
    scalars += [_scalar(value, device) for update in updates for value in update.values.values()]
    numbers = iter(torch.stack(scalars).tolist() if scalars else ())
    for update in updates:
        update.settle(islice(numbers, len(update.conditions)))
        state.skipped_updates += bool(update.skipped)
    applied: dict[str, list[float]] = defaultdict(list)
    skipped: dict[str, list[float]] = defaultdict(list)
    for update in updates:
        for name in update.values:
            (skipped if update.skipped else applied)[name].append(next(numbers))
    return {name: sum(values) / len(values) for name, values in (applied or skipped).items()}


def _scalar(value: Tensor | float, device: torch.device) -> Tensor:
    if not isinstance(value, Tensor):
        return torch.full((), float(value), device=device)
    if value.ndim == 0 and value.is_floating_point() and value.device == device and not value.requires_grad:
        return value
    return value.detach().to(device, non_blocking=True).float().reshape(())


def _scale(state: TrainerState) -> float:
    return state.loss_scale.scale if state.loss_scale else 1.0


def _weighted_sum(terms: Mapping[str, Tensor], weights: Mapping[str, float]) -> Tensor:
    """A term of weight 0 is left out, so that it costs no backward pass and its NaN spoils nothing."""
    factors = ((weights.get(name, 1.0), term) for name, term in terms.items())
    weighted = [term if weight == 1 else weight * term for weight, term in factors if weight != 0]
    return _total(weighted).reshape(()) if weighted else torch.zeros(())


def _total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], start=terms[0])


def _weights(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]
