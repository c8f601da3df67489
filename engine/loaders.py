"""Loaders that share a dataset among processes, so that their number changes no result."""

import itertools
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import ignite.distributed as idist
import numpy as np
import torch
from torch.utils.data import default_collate

from acutance.engine.batches import DummyBatch, packed, prefetch, unpacked
from acutance.engine.random_state import generators_restored, seed_generators
from acutance.engine.workers import load
from acutance.errors import DamagedFile, UserError, listed

_ORDER, _SAMPLE, _SPARE = 0, 1, 2
_SPARES = 200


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
    torch, numpy and Python are seeded around each sample, so ordinary augmentations are repeatable too. If it has
    `sample_weights`, one for each index, an epoch holds each sample in proportion to its weight, to within one.

    With a `device`, batches come on it, each copied during the step before its own.

    Example:
        trainer.run(TrainingLoader(dataset, batch_size=16, workers=4), max_epochs=10)
    """

    def __init__(
        self, dataset: Any, batch_size: int, *, seed: int = 0, workers: int = 0, device: torch.device | None = None
    ) -> None:
        if batch_size < 1 or len(dataset) < 1:
            raise ValueError(f"cannot make batches of {batch_size} from {len(dataset)} samples")
        self._batches = _Batches(dataset, batch_size, seed, packs=device is not None)
        self.batch_size = batch_size
        self._dataset, self._workers, self._device = dataset, workers, device
        self._step = 0
        self._indices: list[int] = []
        self.damaged: list[DamagedFile] = []
        """The files that others stood in for, in this process's last batch."""
        self._stream: Iterator[Any] | None = None

    def __len__(self) -> int:
        return self._batches.epoch_length

    @property
    def samples(self) -> int:
        return len(self._dataset)

    def names(self) -> list[str]:
        """Of the samples in this process's last batch, from the dataset's `name_of(index)` if it has one."""
        name_of = getattr(self._dataset, "name_of", "sample {}".format)
        return [name_of(index) for index in self._indices] if self._batches.places else []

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
            self._stream = self._stream or self._start_stream()
            batch, self._indices, self.damaged = next(self._stream)
            self._step += 1
            batch = unpacked(batch)
            yield batch if self._batches.places else DummyBatch(batch)
            if self._step % len(self) == 0:
                return

    def _start_stream(self) -> Iterator[Any]:
        stream = load(self._batches, itertools.count(self._step), self._workers)
        return stream if self._device is None else prefetch(stream, self._device)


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
        return load(partial(_collated, self._dataset), batches, self._workers)


class _Drawn(NamedTuple):
    batch: Any
    indices: list[int]
    damaged: list[DamagedFile]


class _Batches:
    """Maps a step to this process's part of its batch."""

    def __init__(self, dataset: Any, batch_size: int, seed: int, packs: bool) -> None:
        self._dataset, self._batch_size, self._seed, self._packs = dataset, batch_size, seed, packs
        self.epoch_length = steps_per_epoch(len(dataset), batch_size)
        self.places = share_of(batch_size, idist.get_rank(), idist.get_world_size())
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def __call__(self, step: int) -> _Drawn:
        damaged: list[DamagedFile] = []
        with nullcontext() if hasattr(self._dataset, "draw") else generators_restored():
            indices, samples = zip(*(self._sample(step, place, damaged) for place in self.places or [0]), strict=True)
        batch = default_collate(list(samples))
        return _Drawn(packed(batch) if self._packs else batch, list(indices), damaged)

    def _sample(self, step: int, place: int, damaged: list[DamagedFile]) -> tuple[int, Any]:
        for index in self._candidates(step, place):
            rng = np.random.default_rng([self._seed, _SAMPLE, step, place])
            try:
                if hasattr(self._dataset, "draw"):
                    return index, self._dataset.draw(index, rng)
                seed_generators(int(rng.integers(2**32)))
                return index, self._dataset[index]
            except DamagedFile as error:
                damaged.append(error.with_traceback(None))
        messages = list(dict.fromkeys(map(str, damaged)))
        raise UserError(f"{1 + _SPARES} samples in a row could not be read. Is the data still there?{listed(messages)}")

    def _candidates(self, step: int, place: int) -> Iterator[int]:
        """The sample of this place, then those that stand in for a damaged one."""
        epoch, position = divmod(step, self.epoch_length)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = self._shuffled(np.random.default_rng([self._seed, _ORDER, epoch]))
        yield int(self._order[(position * self._batch_size + place) % len(self._order)])
        yield from np.random.default_rng([self._seed, _SPARE, step, place]).choice(self._order, _SPARES).tolist()

    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        count, weights = len(self._dataset), getattr(self._dataset, "sample_weights", None)
        if weights is None:
            return rng.permutation(count)
        # Systematic resampling: evenly spaced marks on the weights laid end to end.
        ends = np.cumsum(weights, dtype=np.float64)
        marks = (np.arange(count) + rng.random()) * (ends[-1] / count)
        return rng.permutation(np.searchsorted(ends[:-1], marks, side="right"))


def _collated(dataset: Any, indices: range) -> Any:
    return default_collate([dataset[index] for index in indices])
