"""The codec's phases: refusing those that could teach nothing, and handing the rest to `Phases`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import torch

from acutance.engine import create_optimizer
from acutance.errors import suggest
from acutance.handlers import Phase, milestones, warm_up
from acutance.problems import Problems
from acutance.systems.hytip.network.hytip import HyTIP
from acutance.systems.hytip.recipe import HytipRecipe, Stage, Term
from acutance.training import Run

TAUGHT_BY: dict[Term, tuple[str, ...]] = {
    "intra_rate": ("intra",),
    "intra_distortion": ("intra",),
    "flow_error": ("flow",),
    "motion_rate": ("flow", "motion"),
    "warp_error": ("flow", "motion"),
    "prediction_error": ("flow", "motion", "context"),
    "residual_rate": ("flow", "motion", "context", "mask", "inter"),
    "distortion": ("flow", "motion", "context", "mask", "inter"),
}
_LEVELS = ("lowest", "coarse", "fine")
_TAUGHT_IN_WAVELET: dict[Term, tuple[str, ...]] = {
    "intra_rate": _LEVELS,
    "intra_distortion": (*_LEVELS, "filter"),
    "motion_rate": ("motion",),
    "residual_rate": (*_LEVELS, "keep"),
    "distortion": (*_LEVELS, "filter", "keep"),
}


def optimizer_of(recipe: HytipRecipe, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
    options = {"renew_every": 30} if recipe.optimizer == "soap" else {}
    return create_optimizer(recipe.optimizer, parameters, recipe.lr, **options)


def phases_of(run: Run[HytipRecipe]) -> list[Phase]:
    recipe = run.recipe
    return [
        Phase(
            f"{stage.name or number} (clips of {1 + stage.frames}, patch {stage.patch}, batch {stage.batch})",
            round(stage.length),
            loader=run.training_loader(run.data.train.for_phase(stage.frames, stage.patch, stage.share), stage.batch),
            learn=[f"network.{name}" for name in stage.learn] or None,
            freeze=[f"network.{name}" for name in stage.freeze],
            optimizer=partial(optimizer_of, recipe) if stage.fresh_optimizer else None,
            lr=stage.lr,
            schedule=warm_up(stage.warmup, then=milestones(stage.milestones, recipe.schedule.factor)),
            settings=stage.for_task(),
        )
        for number, stage in enumerate(recipe.stages, 1)
    ]


def check_phases(recipe: HytipRecipe, problems: Problems) -> None:
    with torch.device("meta"):
        network = HyTIP(**recipe.network.model_dump())
    parameters = [name for name, _ in network.named_parameters()]
    known = [name for name, _ in network.named_modules() if name] + parameters
    taught_by = TAUGHT_BY if isinstance(network, HyTIP) else _TAUGHT_IN_WAVELET
    lines = []
    for number, stage in enumerate(recipe.stages, 1):
        title = f"phase {stage.name or number}"
        unknown = [name for name in (*stage.learn, *stage.freeze) if name not in known]
        lines += [f"{title}: there is no module {name}.{suggest(name, known)}" for name in unknown]
        if not unknown and not any(_is_taught(name, stage, taught_by) for name in parameters):
            lines.append(f"{title}: {', '.join(stage.loss)} cannot teach anything that learns in it.")
    modules = ", ".join(name for name, _ in network.named_children())
    problems.report(f"Some phases do not fit the codec, whose modules are {modules}:", lines)


def _is_taught(parameter: str, stage: Stage, taught_by: Mapping[Term, tuple[str, ...]]) -> bool:
    def is_among(names: Sequence[str]) -> bool:
        return any(f"{parameter}.".startswith(f"{name}.") for name in names)

    reached = [module for term in stage.loss for module in taught_by.get(term, ())]
    if stage.through_time and not stage.is_intra_only:
        reached.append("intra")
    return is_among(reached) and (not stage.learn or is_among(stage.learn)) and not is_among(stage.freeze)
