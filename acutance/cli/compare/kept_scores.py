"""Scores that `compare` has made before, found again by all that they depend on."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import acutance
from acutance.cli.compare.contest import Column, Entrant
from acutance.console import say, say_once
from acutance.errors import UserError
from acutance.files import write_text
from acutance.inference.evaluation import Report
from acutance.media.claims import digest_of
from acutance.models.download import cache_folder
from acutance.registry import is_import_path
from acutance.training.folder import read_record

REPORT_FORMAT, REPORT_VERSION = "acutance-report", 1
_REUSED = "Scores that were made before are reused (--again makes them anew)"
_SHAPE_THE_SCORES = ("device", "memory", "tile", "overlap", "self_ensemble", "backbone")


def scores_of(column: Column, entrant: Entrant, again: bool) -> Report:
    scoring, file = column.scorings[entrant.name], _file_for(column, entrant)
    kept, metrics = None if again or file is None else read_report(file), scoring.scorer.metrics
    if lacking := [name for name in metrics if kept is None or name not in kept.mean]:
        say(f"Scoring {entrant.name} on {column.name}")
        new = replace(scoring, scorer=replace(scoring.scorer, metrics=lacking)).run(entrant.network, "scoring")
        entrant.network.cpu()
        kept = new if kept is None else _merged(kept, new)
        if file is not None:
            _write(kept, file)
    else:
        say_once(_REUSED)
    assert kept is not None
    mean, of_input = ({name: scores[name] for name in metrics} for scores in (kept.mean, kept.input))
    return replace(kept, mean=mean, input=of_input)


def kept_figures(conditions: list[Any], again: bool, make: Callable[[], dict[str, float]]) -> dict[str, float]:
    """What `make` gives, or gave before under the same `conditions`."""
    file = _file_named_by([acutance.__version__, *conditions])
    if not again and (kept := read_report(file)) is not None:
        say_once(_REUSED)
        return kept.mean
    _write(Report("rgb", figures := make(), {}, []), file)
    return figures


def read_report(file: Path) -> Report | None:
    """None for one that is absent or cannot be read, since it can be made again."""
    with suppress(UserError, OSError, KeyError, TypeError):
        return Report(**(read_record(file, REPORT_FORMAT, REPORT_VERSION, "") or {})["report"])
    return None


def _write(report: Report, file: Path) -> None:
    try:
        write_text(file, json.dumps({"format": REPORT_FORMAT, "version": REPORT_VERSION, "report": asdict(report)}))
    except OSError as error:
        say_once(f"Note: scores are not kept, since {file.parent} cannot be written: {error.strerror}.")


def _merged(kept: Report, new: Report) -> Report:
    items = [one | other for one, other in zip(kept.items, new.items, strict=True)]
    return replace(kept, mean=kept.mean | new.mean, input=kept.input | new.input, items=items)


def _file_for(column: Column, entrant: Entrant) -> Path | None:
    """None for a user's own network, whose code may have changed."""
    if is_import_path(str(entrant.network.description()["architecture"])):
        return None
    scoring = column.scorings[entrant.name]
    flags, scorer = scoring.flags, scoring.scorer
    weights = [digest_of([Path(file)]) for file in (entrant.file, flags.backbone_weights, flags.vgg_weights) if file]
    conditions = [acutance.__version__, weights, column.digests[entrant.network.window], scoring.about["precision"]]
    conditions += [scorer.protocol, scorer.crop, *(getattr(flags, name) for name in _SHAPE_THE_SCORES)]
    return _file_named_by(conditions)


def _file_named_by(conditions: list[Any]) -> Path:
    return cache_folder() / "scores" / f"{hashlib.sha256(json.dumps(conditions).encode()).hexdigest()}.json"
