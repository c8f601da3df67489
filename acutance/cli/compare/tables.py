"""A comparison as a table: for the terminal, as CSV and as LaTeX."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from acutance.console import plain

_IN_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "-": "{-}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


@dataclass(frozen=True)
class Figures:
    """A column."""

    group: str
    title: str
    values: list[float | None]
    digits: int
    lower_is_better: bool
    rules: str = ""
    """How it was measured, for a file that has no place for notes."""

    def cells(self, mark: str = "{}", other: str = "{}") -> list[str]:
        """Those that are best as printed go into `mark`."""
        shown = [None if value is None else round(value, self.digits) for value in self.values]
        known = [value for value in shown if value is not None]
        best = (min if self.lower_is_better else max)(known) if len(known) > 1 else None
        return ["" if v is None else (mark if v == best else other).format(f"{v:.{self.digits}f}") for v in shown]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Mapping[str, Any]]
    """Each has a `name`, and a model's also its `step` and `precision`."""
    figures: Sequence[Figures]
    notes: Sequence[str]

    @property
    def names(self) -> list[str]:
        return [row["name"] for row in self.rows]

    @property
    def groups(self) -> list[tuple[str, list[Figures]]]:
        return [(group, list(alike)) for group, alike in groupby(self.figures, lambda one: one.group)]


def as_text(table: Table) -> list[str]:
    names = [plain(name) for name in table.names]
    indent = max(map(len, names))
    lines = [" " * indent, " " * indent, *(name.ljust(indent) for name in names)]
    for group, figures in table.groups:
        columns = [[f"{plain(one.title)} ", *one.cells("{}*", "{} ")] for one in figures]
        padded = [[cell.rjust(1 + max(map(len, column))) for cell in column] for column in columns]
        block = [f" {plain(group)}", *map("".join, zip(*padded, strict=True))]
        lines = [f"{line} |{part:{max(map(len, block))}}" for line, part in zip(lines, block, strict=True)]
    return [*map(str.rstrip, lines), "", "* is the best in its column.", *table.notes]


def as_csv(table: Table) -> str:
    """With what each score is in its title, and all its digits."""
    titles = [f"{one.group}{f' ({one.rules})' * bool(one.rules)}: {one.title}" for one in table.figures]
    rows, text = list[list[Any]]([["model", "step", "precision", *titles]]), io.StringIO()
    for index, row in enumerate(table.rows):
        rows.append([row["name"], row.get("step"), row.get("precision"), *(one.values[index] for one in table.figures)])
    csv.writer(text).writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package."""
    groups = table.groups
    figures = [one for _, group in groups for one in group]
    heads = [rf"\multicolumn{{{len(group)}}}{{|c}}{{{_escaped(title)}}}" for title, group in groups]
    # In braces, or a name that starts with a star or a bracket would be read as part of the line break before it.
    names = [f"{{{_escaped(name)}}}" for name in table.names]
    body = zip(names, *(one.cells(r"\textbf{{{}}}") for one in figures), strict=True)
    rows = [" & ".join(row) + r" \\" for row in (["", *heads], ["", *(_escaped(one.title) for one in figures)], *body)]
    lines = [
        *(f"% {line}" for note in table.notes for line in plain(note).splitlines()),
        rf"\begin{{tabular}}{{l{''.join('|' + 'r' * len(group) for _, group in groups)}}}",
        *(r"\hline", *rows[:2], r"\hline", *rows[2:], r"\hline"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _inert(text: str) -> str:
    """A spreadsheet would run it as a formula otherwise."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + plain(text)


def _escaped(text: str) -> str:
    return plain(text).translate(_IN_LATEX)
