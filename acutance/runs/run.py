"""What an experiment's `train` function is handed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any, Generic, TypeVar

import torch
from ignite.engine import Engine, Events
from tensorboardX import SummaryWriter
from torch.optim import Optimizer

from acutance import handlers
from acutance.console import is_first_process, say
from acutance.engine import Task, TrainerEvents, TrainingLoader, create_trainer, create_writer, state_of
from acutance.engine.contact import from_first_process
from acutance.engine.hardware import own_device
from acutance.handlers.checkpoint_folder import Newest
from acutance.handlers.schedules import Schedule
from acutance.inference.evaluation import Restoration, ScoredLoader, evaluate, score_input
from acutance.metrics.scorer import Scorer
from acutance.networks.base import count_macs, count_parameters
from acutance.networks.own import OwnNetwork, call_of
from acutance.networks.trial import count_own_macs
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags
from acutance.recipes.reading import to_yaml
from acutance.runs.folder import MODELS, RunFolder
from acutance.runs.own_network import notes_on
from acutance.weights import Network, load_model, load_network, read_own_weights, step_of_model

R = TypeVar("R", bound=Recipe)


@dataclass(frozen=True)
class Data:
    train: Any
    """A data set for `TrainingLoader`."""
    validation: ScoredLoader | None
    test: ScoredLoader | None
    report: list[str]


@dataclass(frozen=True)
class Run(Generic[R]):
    recipe: R
    data: Data
    folder: RunFolder
    flags: Flags
    workers: int
    scorer: Scorer
    checkpoint: Newest | None
    """The folder's own, to go on from."""
    deadline: float | None
    """When to stop, as `time.time` counts."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """For its checkpoints, from which a later command learns how the run was asked for."""

    @property
    def device(self) -> torch.device:
        return own_device(self.flags.device)

    def prepare(self, network: Network) -> None:
        """Give the network the weights of `--init`, and move it to this process's device."""
        if self.recipe.init is not None and not (self.checkpoint or self.flags.resume):
            _load_first_weights(network, Path(self.recipe.init))
        if isinstance(network, OwnNetwork):
            notes = notes_on(network, self.recipe, self.flags)
            say(f"Your own network: {call_of(network.import_path, network.arguments)}", *notes)
        say(f"Network: {count_parameters(network):,} parameters, {self._describe_compute(network)}")
        network.to(self.device)

    def create_trainer(self, task: Task, optimizers: Optimizer | Mapping[str, Optimizer]) -> Engine:
        recipe = self.recipe
        return create_trainer(
            task, optimizers, precision=recipe.precision, seed=recipe.seed, accumulate=recipe.accumulate
        )

    def training_loader(self, dataset: Any = None, batch: int | None = None) -> TrainingLoader:
        """A phase may have its own samples and batch."""
        return TrainingLoader(
            self.data.train if dataset is None else dataset,
            batch or self.recipe.batch,
            seed=self.recipe.seed,
            workers=self.workers,
            device=self.device if self.device.type == "cuda" else None,
        )

    def learning_rate(self) -> Schedule:
        schedule = self.recipe.schedule
        decay = handlers.milestones(schedule.milestones if schedule.kind == "milestones" else (), schedule.factor)
        start, end = max(schedule.warmup, schedule.hold), schedule.end or 0
        final = self.recipe.final_lr / self.recipe.lr
        if schedule.kind == "cosine":
            decay = handlers.cosine(end, final, start)
        elif schedule.kind == "polynomial":
            decay = handlers.polynomial(end, schedule.power, final, start)
        return handlers.warm_up(schedule.warmup, then=decay)

    def create_writer(self) -> SummaryWriter:
        step = self.checkpoint.step if self.checkpoint else 0
        writer = create_writer(self.folder / "tensorboard", step)
        # Indented, so that TensorBoard shows it as text and not as Markdown.
        writer.add_text("recipe", indent(to_yaml(self.recipe), "    "), step + 1 if step else 0)
        return writer

    def save_results(self, split: str, evaluator: Engine) -> None:
        if self.recipe.save_results != "none":
            every = 10 if self.recipe.save_results == "tenth" else 1
            handlers.ResultSaver(self.folder / "samples" / f"{split}-results", every).attach(evaluator)

    def fit(self, trainer: Engine, best: handlers.BestCheckpoints) -> None:
        """Train from the checkpoint to the end or to a stop, keeping checkpoints and summary."""
        recipe, folder, state = self.recipe, self.folder, state_of(trainer)
        state.notes |= self.notes
        if self.checkpoint is not None:
            state.model_steps = {folder / name: step_of_model(folder / name) or 0 for name in MODELS}
        if (source := self.checkpoint.path if self.checkpoint else self.flags.resume) is not None:
            say(f"Going on from step {handlers.resume(trainer, source, handlers=self.checkpoint is not None):,}")
        summary = from_first_process(folder.read_summary() if is_first_process() else None)
        if self.data.validation is not None and set(summary["input"] or ()) != set(self.scorer.metrics):
            self._summarise(input=self._score_input(self.data.validation), data=self.data.report)

        latest = handlers.LatestCheckpoint(
            folder / "checkpoints",
            kept(recipe.keep_last),
            folder / "last.safetensors",
            minutes=recipe.checkpoint_minutes,
        )
        latest.attach(trainer, Events.ITERATION_COMPLETED(every=recipe.checkpoint_every))
        began = time.monotonic() - summary["seconds"]
        after_saving = TrainerEvents.BETWEEN_STEPS(event_filter=lambda engine, step: step == latest.step)

        @trainer.on(after_saving | TrainerEvents.VALIDATION_COMPLETED | TrainerEvents.SUSPENDED | Events.COMPLETED)
        def summarise() -> None:
            seconds = round(time.monotonic() - began, 1)
            self._summarise(
                step=state.iteration, best=best.best, seconds=seconds, skipped_updates=state.skipped_updates
            )

        @trainer.on(Events.STARTED | Events.ITERATION_COMPLETED)
        def stop_where_asked() -> None:
            if self.flags.stop_at and self.flags.stop_at <= state.iteration < (recipe.steps or 0):
                trainer.terminate(skip_completed=True)

        trainer.run(self.training_loader(), max_iters=recipe.steps)
        if state.iteration == recipe.steps and state.stopped_by is None:
            if self.data.test is not None:
                self._summarise(test=self._score_best(self.data.test))
            ended = datetime.now(UTC).isoformat(timespec="seconds")
            self._summarise(finished=True, ended=ended, checksums=folder.checksums())

    def _describe_compute(self, network: Any) -> str:
        count = count_own_macs if isinstance(network, OwnNetwork) else count_macs
        return f"{count(network, 720, 1280) / 1e9:.1f} GMAC for a 1280x720 input"

    def _score_input(self, loader: ScoredLoader) -> dict[str, float] | None:
        return score_input(loader, self.scorer)

    def _score_best(self, loader: ScoredLoader) -> dict[str, Any]:
        best = Restoration(load_model(self.folder.path, self.recipe.import_path).to(self.device))
        report = evaluate(best, loader, self.scorer, self.recipe.precision, attach=partial(self.save_results, "test"))
        return {**report.mean, "input": report.input}

    def _summarise(self, **values: Any) -> None:
        if is_first_process():
            self.folder.update_summary(**values)


def _load_first_weights(network: Network, source: Path) -> None:
    if isinstance(network, OwnNetwork):
        read_own_weights(source).load_into(network)
    else:
        # Sizes were checked at the start. What a model may still lack are layers that only training uses.
        network.load_state_dict(load_network(source).state_dict(), strict=False)


def kept(setting: int | str) -> int | None:
    """A recipe's `keep_best` or `keep_last`, as handlers take it."""
    return None if setting == "all" else int(setting)
