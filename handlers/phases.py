from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import accumulate
from typing import Any

from ignite.engine import Engine, Events
from torch import nn
from torch.optim import Optimizer

from acutance.engine import TrainerEvents, TrainingLoader, state_of
from acutance.errors import UserError, listed, suggest
from acutance.handlers.loss_weight import require_term
from acutance.handlers.schedules import Schedule


@dataclass(frozen=True)
class Phase:
    """One stage of a run. What it leaves unsaid is as the trainer was made, not as the phase before left it."""

    name: str
    steps: int
    _: KW_ONLY
    loader: Iterable[Any] | None = None
    learn: Sequence[str] | None = None
    """The only modules or parameters that learn, by their dotted names in `task.modules`."""
    freeze: Sequence[str] = ()
    """Those that do not, even inside one that does."""
    optimizer: Callable[[list[nn.Parameter]], Optimizer] | None = None
    """Builds each of the task's optimisers anew. Without it, those of the phase before go on, with their state."""
    lr: float | Mapping[str, float] | None = None
    """For all optimisers, or by name."""
    schedule: Schedule | None = None
    """A factor on the learning rate, from the batches done in this phase."""
    loss_weights: Mapping[str, float] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For the task, in `context.settings`."""


class Phases:
    """Takes a run through `phases` in order. The last goes on for as long as the run does.

    `PHASE_STARTED` fires before a phase's first batch is loaded, and also when a run resumes inside one. The phase's
    name is then in `state.phase`.

    Example:
        Phases([
            Phase("head first", 1000, learn=["network.head"], lr=1e-3),
            Phase("all", 9000, loader=large_patches, optimizer=torch.optim.AdamW, lr=1e-4),
        ]).attach(trainer)
    """

    def __init__(self, phases: Sequence[Phase]) -> None:
        if not phases or any(phase.steps < 0 for phase in phases):
            raise ValueError("Phases needs at least one phase, and no negative length")
        self._phases = list(phases)
        self._starts = [0, *accumulate(phase.steps for phase in phases[:-1])]
        self._sets_rates = any(phase.lr is not None or phase.schedule for phase in phases)
        self._entered: int | None = None
        self._optimizers_from = -1
        """The phase that built the present optimisers."""
        self._replaced: list[tuple[dict[str, Any], str, Any]] = []
        """The loss weights and settings that this phase has changed, with what they were."""

    def attach(self, trainer: Engine) -> None:
        self._state = state = state_of(trainer)
        modules = state.task.modules
        self._trainable = [parameter for parameter in modules.parameters() if parameter.requires_grad]
        self._check_names()
        state.remember("phases", self, shapes_learning=True)
        if self._sets_rates:
            state.rates.note()
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.GET_BATCH_STARTED, self._advance)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._check_terms)

    @property
    def starts(self) -> list[int]:
        """The batches done before each phase."""
        return self._starts

    def state_dict(self) -> dict[str, Any]:
        return {"optimizers_from": self._optimizers_from}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Build the optimisers that the checkpoint's states belong to. All else follows from the step."""
        index = state["optimizers_from"]
        if index >= 0:
            if index >= len(self._phases) or self._phases[index].optimizer is None:
                raise UserError(f"The checkpoint's optimisers were built by phase {index + 1}, which builds none now.")
            self._build_optimizers(index)

    def _start(self) -> None:
        self._entered, self._usual_loader = None, self._state.dataloader

    def _advance(self, trainer: Engine) -> None:
        if trainer.should_terminate:
            return
        step = trainer.state.iteration
        index = bisect_right(self._starts, step) - 1
        is_new = index != self._entered
        if is_new:
            self._enter(trainer, index)
        if self._sets_rates:
            self._set_rates(self._phases[index], step - self._starts[index])
        if is_new:
            trainer.fire_event(TrainerEvents.PHASE_STARTED)

    def _enter(self, trainer: Engine, index: int) -> None:
        state, phase = self._state, self._phases[index]
        self._entered, state.phase, state.phase_index = index, phase.name, index
        builders = [earlier for earlier in range(index + 1) if self._phases[earlier].optimizer is not None]
        if builders and builders[-1] != self._optimizers_from:
            self._build_optimizers(builders[-1])
        self._choose_learners(phase)
        self._set_values(phase)
        loader = self._usual_loader if phase.loader is None else phase.loader
        if loader is not None and loader is not state.dataloader:
            if isinstance(state.dataloader, TrainingLoader):
                state.dataloader.close()
            if isinstance(loader, TrainingLoader):
                loader.seek(state.iteration)
            trainer.set_data(loader)

    def _build_optimizers(self, index: int) -> None:
        build = self._phases[index].optimizer
        assert build is not None
        groups = self._state.task.parameter_groups()
        self._state.replace_optimizers({name: build(list(groups[name])) for name in self._state.optimizers})
        self._state.rates.note()
        self._optimizers_from = index

    def _choose_learners(self, phase: Phase) -> None:
        if all(other.learn is None and not other.freeze for other in self._phases):
            return
        learners = self._learners(phase)
        for parameter in self._trainable:
            parameter.requires_grad_(parameter in learners)
        for name, module in self._state.task.modules.named_modules():
            # Running statistics would go on learning with no gradient at all.
            if getattr(module, "track_running_stats", False):
                module.train(_learns(name, phase))

    def _learners(self, phase: Phase) -> set[nn.Parameter]:
        named = self._state.task.modules.named_parameters(remove_duplicate=False)
        return {parameter for name, parameter in named if _learns(name, phase)}.intersection(self._trainable)

    def _set_values(self, phase: Phase) -> None:
        for values, key, before in self._replaced:
            values.pop(key, None)
            values.update(before)
        self._replaced = []
        for values, changes in ((self._state.loss_weights, phase.loss_weights), (self._state.settings, phase.settings)):
            self._replaced += [(values, key, {key: values[key]} if key in values else {}) for key in changes]
            values.update(changes)

    def _set_rates(self, phase: Phase, done: int) -> None:
        rates = self._state.rates
        for name in self._state.optimizers:
            rate = phase.lr.get(name) if isinstance(phase.lr, Mapping) else phase.lr
            factor = 1.0 if rate is None else rate / rates.first(name)[0]
            rates.scale("phase", factor * (phase.schedule(done) if phase.schedule else 1.0), [name])

    def _check_names(self) -> None:
        modules = self._state.task.modules
        known = [name for name, _ in modules.named_modules(remove_duplicate=False) if name]
        known += [name for name, _ in modules.named_parameters(remove_duplicate=False)]
        problems = []
        for phase in self._phases:
            unknown = [name for name in (*(phase.learn or ()), *phase.freeze) if name not in known]
            for name in unknown:
                inside = [whole for whole in known if whole.endswith(f".{name}")]
                hint = f" Did you mean {inside[0]}?" if inside else suggest(name, known)
                problems.append(f"{phase.name}: there is no module {name}.{hint}")
            if not unknown and not self._learners(phase):
                problems.append(f"{phase.name}: nothing is left to learn.")
            for name in phase.lr if isinstance(phase.lr, Mapping) else ():
                if name not in self._state.optimizers:
                    problems.append(
                        f"{phase.name}: there is no optimiser {name}.{suggest(name, self._state.optimizers)}"
                    )
        if problems:
            raise UserError(f"Some phases do not fit the task:{listed(problems)}")

    def _check_terms(self) -> None:
        """A misspelt name would leave the real term at weight 1."""
        phase = self._phases[self._entered or 0]
        if self._state.iteration == self._starts[self._entered or 0] + 1:
            for term in phase.loss_weights:
                require_term(self._state, term, f"Phase {phase.name}")


def _learns(name: str, phase: Phase) -> bool:
    def is_among(names: Sequence[str]) -> bool:
        return any(name == other or name.startswith(f"{other}.") for other in names)

    return (phase.learn is None or is_among(phase.learn)) and not is_among(phase.freeze)
