"""The table of a comparison of models that restore."""

from collections.abc import Mapping
from typing import Any

from acutance.cli.compare.tables import Figures, Table
from acutance.metrics.scorer import LOWER_IS_BETTER, describe_protocol, digits_of

Comparison = Mapping[str, Any]
_COSTS = {
    "parameters": ("params (M)", 1e6, 3),
    "macs": ("GMAC", 1e9, 1),
    "seconds": ("time (ms)", 1e-3, 1),
    "peak_bytes": ("memory (MB)", 1e6, 0),
}


def score_table(comparison: Comparison) -> Table:
    models, figures = comparison["models"], []
    for index, one in enumerate(comparison["sets"]):
        scores, rules = [row["scores"][index] for row in (comparison["input"], *models)], _rules(one, comparison)
        for name in scores[0]:
            values = [row[name] for row in scores]
            figures.append(Figures(one["name"], name.upper(), values, digits_of(name), name in LOWER_IS_BETTER, rules))
    size = "at {width}x{height}".format(**comparison["size"])
    for key, (title, unit, digits) in _COSTS.items():
        figures.append(Figures(size, title, [None, *(model[key] / unit for model in models)], digits, True))
    return Table([comparison["input"], *models], figures, _notes(comparison))


def _rules(one: Mapping[str, Any], comparison: Comparison) -> str:
    backbone = f", LPIPS with {one['lpips_backbone']}" if "lpips_backbone" in one else ""
    return describe_protocol(one["protocol"], one["crop"]) + backbone + ", self-ensemble" * comparison["self_ensemble"]


def _notes(comparison: Comparison) -> list[str]:
    notes = [f"{one['name']}: {one['description']}, {_rules(one, comparison)}" for one in comparison["sets"]]
    for model in comparison["models"]:
        step = "" if model["step"] is None else f"step {model['step']:,}, "
        notes.append(f"{model['name']}: {step}{model['precision']}")
    return [*notes, f"Costs are for one input frame on {comparison['device']}. Memory is the peak of its tensors."]
