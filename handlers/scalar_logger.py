import json
import math
import resource
import sys
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from tensorboardX import SummaryWriter

from acutance.engine import TrainerEvents, TrainerState, TrainingLoader, state_of
from acutance.engine.hardware import device_of
from acutance.engine.writer import Writer
from acutance.files import atomic_write, sync_to_disk


class ScalarLogger:
    """Logs to TensorBoard, to a file of JSON lines, or to both.

    At `event`: the means since the last line of `train/...`, `time/step` and `time/data`, with samples a second, the
    rates, the loss weights, the phase's number, the count of skipped updates, and in TensorBoard the peak memory. After
    each validation: `val/...`. On a resume, lines written after the checkpoint are dropped, so nothing is logged twice.
    Checkpoints hold the file, and a resume puts it back if it is lost or damaged.

    Example:
        ScalarLogger(writer, "out/log.jsonl").attach(trainer, Events.ITERATION_COMPLETED(every=20))
    """

    def __init__(self, writer: SummaryWriter | None = None, path: str | Path | None = None) -> None:
        self._writer, self._path = writer, None if path is None else Path(path)
        self._sums: dict[str, list[float]] = {}
        self._resumed_settings: dict[str, float] = {}
        self._began = self._waited = 0.0
        self._lines = bytearray()

    def attach(self, trainer: Engine, event: Any = Events.ITERATION_COMPLETED) -> None:
        if idist.get_rank() != 0:
            return
        self._state = state_of(trainer)
        self._state.remember("log", self)
        self._lines = bytearray(self._read())
        trainer.add_event_handler(Events.GET_BATCH_STARTED, self._start_clock)
        trainer.add_event_handler(Events.GET_BATCH_COMPLETED, self._note_wait)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._add_step)
        trainer.add_event_handler(event, self._log_training)
        trainer.add_event_handler(TrainerEvents.VALIDATION_COMPLETED, self._log_validation)
        trainer.add_event_handler(Events.COMPLETED, self._log_training)
        if self._writer is not None:
            trainer.add_event_handler(Events.COMPLETED | TrainerEvents.SUSPENDED, self._writer.flush)

    def state_dict(self) -> dict[str, Any]:
        """Syncs the logs too, so that after a power cut they reach as far as the checkpoint."""
        if self._path is not None and self._path.exists():
            sync_to_disk(self._path)
        events = self._writer.sizes() if isinstance(self._writer, Writer) else None
        lines = torch.frombuffer(bytearray(zlib.compress(self._lines, 1)), dtype=torch.uint8)
        # A run that resumes at its last step has a line to write, but no step that would set these.
        settings = self._resumed_settings | _settings_of(self._state)
        return {"sums": self._sums, "settings": settings, "bytes": len(self._lines), "events": events, "lines": lines}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._sums, self._resumed_settings = dict(state["sums"]), state["settings"]
        found, stored = self._read(), state["lines"]
        self._lines = bytearray(found[: state["bytes"]] if stored is None else zlib.decompress(stored.numpy()))
        if self._path is not None and found != self._lines:
            with atomic_write(self._path) as partial:
                partial.write_bytes(self._lines)
        if isinstance(self._writer, Writer) and state["events"] is not None:
            self._writer.rewind(state["events"])
            if stored is not None and not any(map(self._writer.sizes().get, state["events"])):
                self._draw_again()

    def _draw_again(self) -> None:
        for line in map(json.loads, self._lines.splitlines()):
            step, _ = line.pop("step"), line.pop("epoch")
            self._draw({name: value for name, value in line.items() if value is not None}, step)

    def _draw(self, values: Mapping[str, float], step: int) -> None:
        if isinstance(self._writer, Writer):
            self._writer.add_line(values, step)
        elif self._writer is not None:
            for name, value in values.items():
                self._writer.add_scalar(name, value, step)

    def _read(self) -> bytes:
        return self._path.read_bytes() if self._path is not None and self._path.exists() else b""

    def _start_clock(self) -> None:
        self._began = time.perf_counter()

    def _note_wait(self) -> None:
        self._waited = time.perf_counter() - self._began

    def _add_step(self, trainer: Engine) -> None:
        self._resumed_settings = {}
        values = {f"train/{name}": value for name, value in state_of(trainer).output.items()}
        values |= {"time/step": time.perf_counter() - self._began, "time/data": self._waited}
        if isinstance(loader := trainer.state.dataloader, TrainingLoader):
            values["samples"] = loader.batch_size
        for name, value in values.items():
            if math.isfinite(value):
                total, count = self._sums.get(name, (0.0, 0))
                self._sums[name] = [total + value, count + 1]

    def _log_training(self, trainer: Engine) -> None:
        if not self._sums:
            return
        means = {name: total / count for name, (total, count) in self._sums.items()}
        self._sums = {}
        if samples := means.pop("samples", None):
            means["time/samples_per_second"] = samples / means["time/step"]
        self._write(trainer, means | self._resumed_settings | _settings_of(self._state), self._peak_memory())

    def _peak_memory(self) -> dict[str, float]:
        """Of the first process, since it started."""
        if (device := device_of(self._state.task.modules)).type == "cuda":
            return {"memory/gpu_gb": torch.cuda.max_memory_allocated(device) / 1e9}
        unit = 1 if sys.platform == "darwin" else 1024
        return {"memory/cpu_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9}

    def _log_validation(self, trainer: Engine) -> None:
        self._write(trainer, {f"val/{name}": value for name, value in state_of(trainer).validation.items()})

    def _write(
        self, trainer: Engine, values: Mapping[str, float], drawn_only: Mapping[str, float] | None = None
    ) -> None:
        step, epoch_length = trainer.state.iteration, trainer.state.epoch_length
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        self._draw({**finite, **(drawn_only or {})}, step)
        if self._path is not None:
            epoch = math.ceil(step / epoch_length) if epoch_length else trainer.state.epoch
            # JSON has no NaN, so such a value is null.
            line = {"step": step, "epoch": epoch, **dict.fromkeys(values), **finite}
            self._path.parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(line).encode() + b"\n"
            self._lines += text
            with self._path.open("ab") as file:
                file.write(text)


def _settings_of(state: TrainerState) -> dict[str, float]:
    values = {
        f"lr/{name}" if index else "lr": float(optimizer.param_groups[0]["lr"])
        for index, (name, optimizer) in enumerate(state.optimizers.items())
    }
    values |= {f"weight/{term}": float(weight) for term, weight in state.loss_weights.items()}
    values["train/skipped"] = state.skipped_updates
    if state.phase_index is not None:
        values["phase"] = state.phase_index + 1
    if state.loss_scale is not None:
        values["loss_scale"] = state.loss_scale.scale
    return values
