"""Loaders that share a data set among processes, so that their number changes no result."""

import itertools
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from acutance.engine.batches import StandIn
from acutance.errors import UserError

_ORDER, _SAMPLE = 0, 1


def steps_per_epoch(samples: int, batch_size: int) -> int:
    return max(1, samples // batch_size)


def share_of(batch_size: int, process: int, processes: int) -> range:
    """The places in the total batch that one process computes. The first process always has one."""
    each, spare = divmod(batch_size, processes)
    start = process * each + min(process, spare)
    return range(start, start + each + (process < spare))


class TrainingLoader:
    """Shuffled batches, each sample of which is a pure function of (seed, step, place in the batch).

    `batch_size` is the total over all processes, and may be uneven or smaller than their number. A resumed trainer
    gets the batch of its step at once. Iterating gives the rest of the present epoch.

    `dataset` has a length, and either `draw(index, rng)` or `[index]`. For the second, the global generators of
    torch, numpy and Python are seeded around each sample, so ordinary augmentations are repeatable too.

    Example:
        trainer.run(TrainingLoader(dataset, batch_size=16, workers=4), max_epochs=10)
    """

    def __init__(self, dataset: Any, batch_size: int, *, seed: int = 0, workers: int = 0) -> None:
        if batch_size < 1 or len(dataset) < 1:
            raise ValueError(f"cannot make batches of {batch_size} from {len(dataset)} samples")
        self._batches = _Batches(dataset, batch_size, seed)
        self._workers = workers
        self._step = 0
        self._stream: Iterator[Any] | None = None

    def __len__(self) -> int:
        return self._batches.epoch_length

    def seek(self, step: int) -> None:
        """Make the next batch the one that follows `step` finished batches."""
        if step != self._step:
            self._step, self._stream = step, None

    def close(self) -> None:
        """Let the workers go. Iterating starts them again."""
        self._stream = None

    def __iter__(self) -> Iterator[Any]:
        while True:
            # One stream serves all epochs, so that workers neither restart nor run dry between them.
            self._stream = self._stream or _load(self._batches, itertools.count(self._step), self._workers)
            batch = next(self._stream)
            self._step += 1
            yield batch if self._batches.places else StandIn(batch)
            if self._step % len(self) == 0:
                return


class EvaluationLoader:
    """This process's share of `dataset`, in order and without padding, so that no sample is counted twice.

    Example:
        Validation(evaluator, EvaluationLoader(dataset, batch_size=4)).attach(trainer, Events.EPOCH_COMPLETED)
    """

    def __init__(self, dataset: Any, batch_size: int = 1, *, workers: int = 0) -> None:
        self._dataset, self._batch_size, self._workers = dataset, batch_size, workers

    def __iter__(self) -> Iterator[Any]:
        mine = range(idist.get_rank(), len(self._dataset), idist.get_world_size())
        batches = [mine[start : start + self._batch_size] for start in range(0, len(mine), self._batch_size)]
        return _load(_Collated(self._dataset), batches, self._workers)


class _Batches:
    """Maps a step to this process's part of its batch."""

    def __init__(self, dataset: Any, batch_size: int, seed: int) -> None:
        self._dataset, self._batch_size, self._seed = dataset, batch_size, seed
        self.epoch_length = steps_per_epoch(len(dataset), batch_size)
        self.places = share_of(batch_size, idist.get_rank(), idist.get_world_size())
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def __getitem__(self, step: int) -> Any:
        epoch, position = divmod(step, self.epoch_length)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self._seed, _ORDER, epoch]).permutation(len(self._dataset))
        samples = []
        for place in self.places or [0]:
            index = int(self._order[(position * self._batch_size + place) % len(self._order)])
            rng = np.random.default_rng([self._seed, _SAMPLE, step, place])
            if hasattr(self._dataset, "draw"):
                samples.append(self._dataset.draw(index, rng))
            else:
                with _global_generators_seeded(int(rng.integers(2**32))):
                    samples.append(self._dataset[index])
        return default_collate(samples)


class _Collated:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, indices: range) -> Any:
        return default_collate([self._dataset[index] for index in indices])


class _ErrorsAsValues(Dataset[Any]):
    """A DataLoader would wrap a worker's message for the user in a traceback."""

    def __init__(self, batches: _Batches | _Collated) -> None:
        self._batches = batches

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._batches[key]
        except UserError as error:
            return error


def _unchanged(batch: Any) -> Any:
    return batch


def _load(batches: _Batches | _Collated, keys: Iterable[Any], workers: int) -> Iterator[Any]:
    loader = DataLoader(
        _ErrorsAsValues(batches),
        batch_size=None,
        sampler=keys,
        collate_fn=_unchanged,
        num_workers=workers,
        pin_memory=torch.cuda.is_initialized(),
        # Launched processes would otherwise spawn their workers too, each importing torch again.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        # Without its own generator, a DataLoader draws from the global one.
        generator=torch.Generator(),
    )
    for batch in loader:
        if isinstance(batch, UserError):
            raise batch
        yield batch


@contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    python_state, numpy_state, torch_state = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)
