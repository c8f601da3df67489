"""Refusing phases that name no module of the codec, or could teach it nothing, before a run begins."""

from collections.abc import Sequence

import torch

from acutance.data import problems
from acutance.errors import suggest
from acutance.networks import HyTIP
from acutance.recipes.hytip import HytipRecipe, Stage, Term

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


def check_phases(recipe: HytipRecipe) -> None:
    with torch.device("meta"):
        network = HyTIP(**recipe.network.model_dump())
    parameters = [name for name, _ in network.named_parameters()]
    known = [name for name, _ in network.named_modules() if name] + parameters
    lines = []
    for number, stage in enumerate(recipe.stages, 1):
        title = f"phase {stage.name or number}"
        unknown = [name for name in (*stage.learn, *stage.freeze) if name not in known]
        lines += [f"{title}: there is no module {name}.{suggest(name, known)}" for name in unknown]
        if not unknown and not any(_is_taught(name, stage) for name in parameters):
            lines.append(f"{title}: {', '.join(stage.loss)} cannot teach anything that learns in it.")
    modules = ", ".join(name for name, _ in network.named_children())
    problems.report(f"Some phases do not fit the codec, whose modules are {modules}:", lines)


def _is_taught(parameter: str, stage: Stage) -> bool:
    def is_among(names: Sequence[str]) -> bool:
        return any(f"{parameter}.".startswith(f"{name}.") for name in names)

    reached = [module for term in stage.loss for module in TAUGHT_BY[term]]
    if stage.through_time and not stage.is_intra_only:
        reached.append("intra")
    return is_among(reached) and (not stage.learn or is_among(stage.learn)) and not is_among(stage.freeze)
