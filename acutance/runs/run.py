"""What an experiment's `train` function is handed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any, Generic, TypeVar

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from tensorboardX import SummaryWriter
from torch.optim import Optimizer

from acutance import handlers
from acutance.console import is_first_process, say
from acutance.engine import Task, TrainerEvents, TrainingLoader, create_trainer, create_writer, state_of
from acutance.engine.hardware import own_device
from acutance.handlers.checkpoint import latest_checkpoints
from acutance.handlers.schedules import Schedule
from acutance.inference.evaluation import Restoration, ScoredLoader, evaluate, score_input
from acutance.metrics.scorer import Scorer
from acutance.networks.base import count_macs, count_parameters
from acutance.networks.own import OwnNetwork, call_of
from acutance.networks.trial import count_own_macs
from acutance.recipes.base import Recipe
from acutance.recipes.flags import Flags
from acutance.recipes.reading import to_yaml
from acutance.runs.folder import RunFolder
from acutance.runs.own_network import notes_on
from acutance.weights import Network, load_model, load_network, read_own_weights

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

    @property
    def device(self) -> torch.device:
        return own_device(self.flags.device)

    def prepare(self, network: Network) -> None:
        """Give the network the weights of `--init`, and move it to this process's device."""
        if self.recipe.init is not None and self._checkpoint() is None:
            _load_first_weights(network, Path(self.recipe.init))
        if isinstance(network, OwnNetwork):
            notes = notes_on(network, self.recipe, self.flags)
            say("\n".join([f"Your own network: {call_of(network.import_path, network.arguments)}", *notes]))
        say(f"Network: {count_parameters(network):,} parameters, {self._describe_compute(network)}")
        network.to(self.device)

    def create_trainer(self, task: Task, optimizers: Optimizer | Mapping[str, Optimizer]) -> Engine:
        recipe = self.recipe
        return create_trainer(task, optimizers, precision=recipe.precision, seed=recipe.seed)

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
        step = max(latest_checkpoints(self.folder / "checkpoints"), default=0)
        writer = create_writer(self.folder / "tensorboard", step)
        # Indented, so that TensorBoard shows it as text and not as Markdown.
        writer.add_text("recipe", indent(to_yaml(self.recipe), "    "), step + 1 if step else 0)
        return writer

    def save_results(self, split: str, evaluator: Engine) -> None:
        if self.recipe.save_results != "none":
            every = 10 if self.recipe.save_results == "tenth" else 1
            handlers.ResultSaver(self.folder / "samples" / f"{split}-results", every).attach(evaluator)

    def fit(self, trainer: Engine, best: handlers.BestCheckpoints) -> None:
        """Train from the folder's latest checkpoint to the end or to `--stop-at`, keeping checkpoints and summary."""
        recipe, folder = self.recipe, self.folder
        state_of(trainer).notes["recipe"] = to_yaml(recipe)
        if (checkpoint := self._checkpoint()) is not None:
            step = handlers.resume(trainer, checkpoint, handlers=checkpoint != self.flags.resume)
            say(f"Going on from step {step:,}")
        # Rank 0 writes to the folder from here on, so the others must have read it.
        idist.barrier()
        if self.data.validation is not None:
            self._summarise(input=self._score_input(self.data.validation), data=self.data.report)

        saving = Events.ITERATION_COMPLETED(every=recipe.checkpoint_every)
        latest = handlers.LatestCheckpoint(folder / "checkpoints", kept(recipe.keep_last), folder / "last.safetensors")
        latest.attach(trainer, saving)
        began = time.monotonic() - (folder.read_summary() or {}).get("seconds", 0)

        @trainer.on(saving | TrainerEvents.VALIDATION_COMPLETED | TrainerEvents.SUSPENDED | Events.COMPLETED)
        def summarise() -> None:
            self._summarise(step=trainer.state.iteration, best=best.best, seconds=round(time.monotonic() - began, 1))

        @trainer.on(Events.STARTED | Events.ITERATION_COMPLETED)
        def stop_where_asked() -> None:
            if self.flags.stop_at and self.flags.stop_at <= trainer.state.iteration < (recipe.steps or 0):
                trainer.terminate(skip_completed=True)

        loader = TrainingLoader(self.data.train, recipe.batch, seed=recipe.seed, workers=self.workers)
        if trainer.run(loader, max_iters=recipe.steps).iteration == recipe.steps:
            if self.data.test is not None:
                idist.barrier()
                self._summarise(test=self._score_best(self.data.test))
            self._summarise(finished=True, ended=datetime.now(UTC).isoformat(timespec="seconds"))

    def _checkpoint(self) -> Path | None:
        own = latest_checkpoints(self.folder / "checkpoints")
        return own[max(own)] if own else self.flags.resume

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
