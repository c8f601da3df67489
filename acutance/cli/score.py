"""acutance score RESULT REFERENCE"""

import json
from argparse import Namespace
from contextlib import closing

from acutance.cli.scores import say_assumptions, scorer_from, table
from acutance.console import Progress, say
from acutance.engine.hardware import choose_device
from acutance.inference.comparison import match_files
from acutance.inference.evaluation import Report, mean_of
from acutance.media.raw_format import RawFormat

_MOST_ROWS = 30


def run(flags: Namespace) -> None:
    device, crop = choose_device(flags.device), flags.crop or 0
    comparisons = match_files(flags.result, flags.reference, crop, RawFormat.from_flags(flags))
    say_assumptions(side for pair in comparisons for side in (pair.result, pair.reference))
    scorer = scorer_from(flags, flags.protocol or "rgb", crop)
    scorer.require_sizes({comparison.result.location: comparison.result.size for comparison in comparisons})
    if cut := sum(comparison.result.size != comparison.reference.size for comparison in comparisons):
        say(f"Cut {cut} of the references at the bottom and right to a multiple of {crop}, their results' size")

    rows: dict[str, dict[str, float]] = {}
    with closing(Progress("scoring", sum(len(comparison.result) for comparison in comparisons), "image")) as progress:
        for comparison in comparisons:
            for name, result, reference in comparison.read():
                rows[name] = scorer.one(result.to(device), reference.to(device))
                progress.advance()

    items = [{"name": name, **scores} for name, scores in rows.items()]
    report = Report(scorer.protocol, mean_of(rows.values()), {}, items, crop)
    shown = {**(rows if 1 < len(rows) <= _MOST_ROWS else {}), "mean": report.mean}
    subject = f"{len(rows):,} image{'s' * (len(rows) > 1)}"
    say(*[json.dumps(report.plain_values())] if flags.json else table(scorer, subject, shown), result=True)
