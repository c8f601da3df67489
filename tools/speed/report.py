"""The benchmark's figures, as tables and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from speed.contest import Result


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    figure: float
    unit: Literal["x", "%", " a second", " GB"]
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self) -> bool | None:
        if self.at_least is not None:
            return self.figure >= self.at_least
        return None if self.at_most is None else self.figure <= self.at_most

    def cells(self) -> list[str]:
        limits = {"at least": self.at_least, "at most": self.at_most}
        target = "".join(f"{words} {limit:g}{self.unit}" for words, limit in limits.items() if limit is not None)
        figure = f"{self.figure:.{2 if self.unit in ('x', ' GB') and self.figure < 10 else 1}f}{self.unit}"
        return [self.work, self.baseline, figure, target + ": missed" * (self.is_met is False)]


@dataclass(frozen=True)
class Cost:
    """Of one frame or image."""

    network: str
    gmac: float
    seconds: float
    share_of_peak: float
    gigabytes: float
    direct_seconds: float | None = None
    direct_gigabytes: float | None = None

    def cells(self) -> list[str]:
        ours, direct = (self.seconds, self.gigabytes), (self.direct_seconds, self.direct_gigabytes)
        times = [f"{seconds:.3g} s, {gigabytes:.2f} GB" if seconds else "" for seconds, gigabytes in (ours, direct)]
        return [self.network, f"{self.gmac:,.0f}", f"{self.share_of_peak:.0%}", *times]


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    contests: dict[str, Mapping[str, Result]] = field(default_factory=dict)

    def drop_targets(self) -> None:
        """They were set for 720p on a CPU."""
        self.rows = [replace(row, at_least=None, at_most=None) for row in self.rows]

    def as_markdown(self) -> str:
        parts = [_table(["work", "baseline", "measured", "target"], [row.cells() for row in self.rows])]
        if self.costs:
            titles = ["network", "GMAC", "share of the convolution peak", "time, peak memory", "the same, direct"]
            parts.append(_table(titles, [cost.cells() for cost in self.costs]))
        return "\n\n".join([*parts, "\n".join(self.notes)]).rstrip()

    def as_plain_values(self) -> dict[str, Any]:
        return asdict(self) | {"rows": [asdict(row) | {"met": row.is_met} for row in self.rows]}


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    lines = [titles, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
