"""`compare`: several models on several datasets, in one table."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from acutance.codec.network import Codec
from acutance.console import Report, part_of
from acutance.engine.hardware import choose_device
from acutance.engine.heap import keep_freed_memory
from acutance.errors import UserError, listed
from acutance.evaluation import before_download
from acutance.evaluation.benchmarks import Benchmark, RestorationModel, benchmarks_of
from acutance.evaluation.codec_comparison import compare_codecs
from acutance.evaluation.compared_models import compared_models
from acutance.evaluation.comparison_page import write_comparison
from acutance.evaluation.costs import costs_of
from acutance.evaluation.crops import choose_spots, draw_crops
from acutance.evaluation.score_cache import cached_scores
from acutance.evaluation.score_stores import SharedScores
from acutance.evaluation.scores import Scores
from acutance.evaluation.tables import Column, Table, as_csv, as_latex, as_text, describe_rules
from acutance.files import write_text
from acutance.inference.model import ModelSource
from acutance.media.images.image_writer import write_image
from acutance.media.outputs.output_files import Inputs, require_free
from acutance.metrics.scorer import digits_of, title_of
from acutance.options.evaluation import CompareOptions, Curves
from acutance.registry import is_import_path

_COSTS = {
    "parameters": ("params (M)", 1e6, 3),
    "macs": ("GMAC", 1e9, 1),
    "seconds": ("time (ms)", 1e-3, 1),
    "peak_bytes": ("memory (MB)", 1e6, 0),
}


def compare_models(sources: Sequence[ModelSource], options: CompareOptions) -> Report:
    """Also writes the files that the options ask for."""
    keep_freed_memory()
    before_download.check_compare(sources, options)
    models = compared_models(sources, options)
    require_free(options.outputs, Inputs([model.file for model in models]), options.overwrite)
    restorers = [model for model in models if not isinstance(model.network, Codec)]
    if len(restorers) == len(models):
        values, table = _compare_restorers(restorers, options)
    elif not restorers:
        values, table = compare_codecs(models, options)
    else:
        names = [model.name for model in restorers]
        raise UserError(f"Codecs do not share a table with these. Compare each kind by itself:{listed(names)}")
    for path, render in ((options.csv, as_csv), (options.latex, as_latex)):
        if path:
            write_text(path, render(table))
    return Report(values, as_text(table))


def _compare_restorers(models: list[RestorationModel], options: CompareOptions) -> tuple[dict[str, Any], Table]:
    if flags := options.changed(Curves):
        raise UserError(f"{flags[0]} is for codecs, and these models restore. Leave it out.")
    benchmarks = benchmarks_of(models, options)
    require_free(options.outputs, Inputs(file for one in benchmarks for file in one.files), options.overwrite)
    spots = choose_spots(options.crops_at, benchmarks)

    scores = _score_all(models, benchmarks, options)
    comparison = {
        "sets": [_described(benchmark) for benchmark in benchmarks],
        "input": {"name": benchmarks[0].baseline, "scores": [row[0].input for row in scores]},
        "models": [
            _row(model, benchmarks[0], options) | {"scores": [row[index].mean for row in scores]}
            for index, model in enumerate(models)
        ],
        "size": options.size._asdict(),
        "device": str(choose_device(options.device)),
        "self_ensemble": options.self_ensemble,
    }
    if options.crops:
        write_image(draw_crops(benchmarks, models, scores, spots), options.crops)
    table = _table(comparison, benchmarks)
    if options.report:
        write_comparison(options.report, benchmarks, models, scores, table)
    return comparison, table


def _score_all(
    models: list[RestorationModel], benchmarks: list[Benchmark], options: CompareOptions
) -> list[list[Scores]]:
    """For each benchmark, each model's."""
    total = sum(scoring.data.frames for benchmark in benchmarks for scoring in benchmark.scorings.values())
    rows, done = [list[Scores]() for _ in benchmarks], 0
    for benchmark, row in zip(benchmarks, rows, strict=True):
        for model in models:
            network, scoring = model.network, benchmark.scorings[model.name]
            # A user's own network may call any code, which may have changed.
            store = None if is_import_path(str(network.description()["architecture"])) else SharedScores()
            key = benchmark.data_keys[scoring.data.cutting]
            progress = part_of(options.progress, done, total)
            title = f"{model.name} on {benchmark.name}"
            row.append(cached_scores(scoring, network, key, store, options.again, title, progress)[0])
            network.cpu()
            done += scoring.data.frames
    return rows


def _described(benchmark: Benchmark) -> dict[str, Any]:
    scoring = benchmark.first_scoring
    about = {key: value for key, value in scoring.about.items() if key not in ("model", "step", "precision")}
    rules = {"protocol": scoring.scorer.protocol, "crop": scoring.scorer.crop}
    return {"name": benchmark.name, "description": scoring.data.description, **about, **rules}


def _row(model: RestorationModel, benchmark: Benchmark, options: CompareOptions) -> dict[str, Any]:
    about, network = benchmark.scorings[model.name].about, model.network.to(choose_device(options.device))
    costs = costs_of(network, options.size.shape, about["precision"], model.options.self_ensemble)
    network.cpu()
    own = {"self_ensemble": True} if model.options.self_ensemble and not options.self_ensemble else {}
    return {"name": model.name, "step": about["step"], "precision": about["precision"], **own, **asdict(costs)}


def _table(comparison: Mapping[str, Any], benchmarks: list[Benchmark]) -> Table:
    models, columns, notes = comparison["models"], [], []
    rows = [comparison["input"], *models]
    for index, benchmark in enumerate(benchmarks):
        scoring = benchmark.first_scoring
        rules = describe_rules(scoring.scorer) + (", self-ensemble" if comparison["self_ensemble"] else "")
        notes.append(f"{benchmark.name}: {scoring.data.description}, {rules}")
        for name in models[0]["scores"][index]:
            values, is_distance = [row["scores"][index].get(name) for row in rows], scoring.scorer.is_lower_better(name)
            columns.append(Column(benchmark.name, title_of(name), values, digits_of(name), is_distance, rules))
    size = "at {width}x{height}".format(**comparison["size"])
    for key, (title, unit, digits) in _COSTS.items():
        columns.append(Column(size, title, [None, *(model[key] / unit for model in models)], digits, True))
    for model in models:
        step = "" if model["step"] is None else f"step {model['step']:,}, "
        ensemble = ", self-ensemble" if "self_ensemble" in model else ""
        notes.append(f"{model['name']}: {step}{model['precision']}{ensemble}")
    notes.append(f"Costs are for one input frame on {comparison['device']}. Memory is the peak of its tensors.")
    return Table(rows, columns, notes)
