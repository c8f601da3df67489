"""A comparison as a table: for the terminal, as CSV and as LaTeX."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from acutance.console import plain
from acutance.metrics.scorer import LOWER_IS_BETTER, describe_protocol, digits_of

Comparison = Mapping[str, Any]
_COSTS = {
    "parameters": ("params (M)", 1e6, 3),
    "macs": ("GMAC", 1e9, 1),
    "seconds": ("time (ms)", 1e-3, 1),
    "peak_bytes": ("memory (MB)", 1e6, 0),
}
_IN_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "-": "{-}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


@dataclass(frozen=True)
class _Figures:
    """A column. Its first row is the input's."""

    group: str
    title: str
    values: list[float | None]
    digits: int
    lower_is_better: bool

    def cells(self, mark: str = "{}", other: str = "{}") -> list[str]:
        """Those that are best as printed go into `mark`."""
        shown = [None if value is None else round(value, self.digits) for value in self.values]
        known = [value for value in shown if value is not None]
        best = (min if self.lower_is_better else max)(known) if len(known) > 1 else None
        return ["" if v is None else (mark if v == best else other).format(f"{v:.{self.digits}f}") for v in shown]


def as_text(comparison: Comparison) -> list[str]:
    names = [plain(name) for name in _names(comparison)]
    indent = max(map(len, names))
    lines = [" " * indent, " " * indent, *(name.ljust(indent) for name in names)]
    for group, figures in _groups(comparison):
        columns = [[f"{one.title} ", *one.cells("{}*", "{} ")] for one in figures]
        padded = [[cell.rjust(1 + max(map(len, column))) for cell in column] for column in columns]
        block = [f" {plain(group)}", *map("".join, zip(*padded, strict=True))]
        lines = [f"{line} |{part:{max(map(len, block))}}" for line, part in zip(lines, block, strict=True)]
    return [*map(str.rstrip, lines), "", "* is the best in its column.", *_notes(comparison)]


def as_csv(comparison: Comparison) -> str:
    """With what each score is in its title, and all its digits."""
    figures, text = [one for _, group in _groups(comparison, in_full=True) for one in group], io.StringIO()
    described = [[None, None], *([model["step"], model["precision"]] for model in comparison["models"])]
    rows: list[list[Any]] = [["model", "step", "precision", *(f"{one.group}: {one.title}" for one in figures)]]
    for index, name in enumerate(_names(comparison)):
        rows.append([name, *described[index], *(one.values[index] for one in figures)])
    csv.writer(text).writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def as_latex(comparison: Comparison) -> str:
    """A `tabular` that needs no package."""
    groups = _groups(comparison)
    figures = [one for _, group in groups for one in group]
    heads = [rf"\multicolumn{{{len(group)}}}{{|c}}{{{_escaped(title)}}}" for title, group in groups]
    # In braces, or a name that starts with a star or a bracket would be read as part of the line break before it.
    names = [f"{{{_escaped(name)}}}" for name in _names(comparison)]
    body = zip(names, *(one.cells(r"\textbf{{{}}}") for one in figures), strict=True)
    rows = [" & ".join(row) + r" \\" for row in (["", *heads], ["", *(one.title for one in figures)], *body)]
    lines = [
        *(f"% {line}" for note in _notes(comparison) for line in plain(note).splitlines()),
        rf"\begin{{tabular}}{{l{''.join('|' + 'r' * len(group) for _, group in groups)}}}",
        *(r"\hline", *rows[:2], r"\hline", *rows[2:], r"\hline"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _names(comparison: Comparison) -> list[str]:
    return [row["name"] for row in (comparison["input"], *comparison["models"])]


def _groups(comparison: Comparison, in_full: bool = False) -> list[tuple[str, list[_Figures]]]:
    models, figures = comparison["models"], []
    for index, one in enumerate(comparison["sets"]):
        scores = [row["scores"][index] for row in (comparison["input"], *models)]
        group = f"{one['name']} ({_rules(one, comparison)})" if in_full else one["name"]
        for name in scores[0]:
            values = [row[name] for row in scores]
            figures.append(_Figures(group, name.upper(), values, digits_of(name), name in LOWER_IS_BETTER))
    size = "at {width}x{height}".format(**comparison["size"])
    for key, (title, unit, digits) in _COSTS.items():
        figures.append(_Figures(size, title, [None, *(model[key] / unit for model in models)], digits, True))
    return [(group, list(alike)) for group, alike in groupby(figures, lambda one: one.group)]


def _rules(one: Mapping[str, Any], comparison: Comparison) -> str:
    backbone = f", LPIPS with {one['lpips_backbone']}" if "lpips_backbone" in one else ""
    return describe_protocol(one["protocol"], one["crop"]) + backbone + ", self-ensemble" * comparison["self_ensemble"]


def _notes(comparison: Comparison) -> list[str]:
    notes = [f"{one['name']}: {one['description']}, {_rules(one, comparison)}" for one in comparison["sets"]]
    for model in comparison["models"]:
        step = "" if model["step"] is None else f"step {model['step']:,}, "
        notes.append(f"{model['name']}: {step}{model['precision']}")
    return [*notes, f"Costs are for one input frame on {comparison['device']}. Memory is the peak of its tensors."]


def _inert(text: str) -> str:
    """A spreadsheet would run it as a formula otherwise."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + plain(text)


def _escaped(text: str) -> str:
    return plain(text).translate(_IN_LATEX)
