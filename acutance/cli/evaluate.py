"""acutance evaluate MODEL DATA"""

import json
from argparse import Namespace
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ignite.engine import Engine

from acutance.cli.flag_checks import tiling_from
from acutance.cli.flags import system_hooks
from acutance.cli.model import model_from
from acutance.cli.saved_results import saving
from acutance.cli.score_book import ScoreBook
from acutance.cli.scored_data import scored_data
from acutance.cli.scores import scorer_from, table
from acutance.console import Progress, is_first_process, say
from acutance.data.loading import ScoredLoader
from acutance.engine import launch
from acutance.engine.distributed.collectives import gather
from acutance.engine.hardware import choose_device, local_device
from acutance.engine.precision import usable_precision
from acutance.errors import UserError, memory_advice
from acutance.handlers import ResultSaver
from acutance.inference.evaluation import Report, TiledRestoration, evaluate
from acutance.inference.tiler import Tiler
from acutance.inference.tiling import LESS_MEMORY
from acutance.metrics.scorer import Scorer, usual_crop
from acutance.models.checkpoint_folder import checkpoints_of, chosen_file
from acutance.models.loading import load_network, restoring
from acutance.models.network import RestorationNetwork


@dataclass(frozen=True)
class _Plan:
    flags: Namespace
    loader: ScoredLoader
    scorer: Scorer


def run(flags: Namespace) -> None:
    device = choose_device(flags.device, flags.nproc or 1)
    checkpoints = checkpoints_of(flags.model, "--backfill") if flags.backfill else {}
    file = checkpoints[max(checkpoints)] if checkpoints else chosen_file(flags.model, flags.checkpoint)
    loaded = load_network(file, flags.network)
    if any(evaluates(flags, loaded) for evaluates in system_hooks("evaluates")):
        return
    usable_precision(flags.precision, device)  # refused here, before any data is read or process started
    network = restoring(loaded, file, radius=flags.radius, pixel_range=flags.pixel_range)
    data = scored_data(flags, network)
    protocol = flags.protocol or ("y" if network.scale > 1 else "rgb")
    scorer = scorer_from(flags, protocol, usual_crop(protocol, network.scale, flags.crop))
    scorer.require_sizes(data.loader.sizes())
    say(f"Scoring {data.description}")

    plan = _Plan(flags, data.loader, scorer)
    processes = {"nproc": flags.nproc, "device": flags.device, "timeout": flags.timeout}
    if not flags.backfill:
        with saving(flags, data.older_results):
            launch(_score_one, plan, network, **processes)
        return
    conditions = {
        **data.conditions,
        "protocol": scorer.protocol,
        "crop": scorer.crop,
        "lpips_backbone": flags.backbone,
        **{name: getattr(flags, name) for name in ("radius", "pixel_range", "stateless")},
    }
    launch(_backfill, plan, checkpoints, ScoreBook(flags.model, conditions), **processes)


def _score_one(plan: _Plan, network: RestorationNetwork) -> None:
    report = _score(plan, network, "scoring")
    gain = {name: report.mean[name] - report.input[name] for name in report.mean}
    rows = {"bicubic" if network.scale > 1 else "input": report.input, "result": report.mean, "gain": gain}
    subject = (
        f"mean of {len(report.items):,} {'frame' if network.window > 1 else 'image'}{'s' * (len(report.items) > 1)}"
    )
    lines = [report.as_json()] if plan.flags.json else table(plan.scorer, subject, rows, "gain")
    say(*lines, result=True)


def _backfill(plan: _Plan, checkpoints: dict[int, Path], book: ScoreBook) -> None:
    # The first process writes the book, so its reading counts for all.
    (known,) = gather([{} if plan.flags.again else book.read()] if is_first_process() else [])
    scored = 0
    for step, file in checkpoints.items():
        if lacking := [name for name in plan.scorer.metrics if name not in known.get(step, {})]:
            partial = replace(plan, scorer=replace(plan.scorer, metrics=lacking))
            if (network := _unless_pruned(plan.flags, file)) is None:
                say(f"Passed over step {step:,}, whose checkpoint the run has removed since.")
                continue
            report = _score(partial, network, f"step {step}")
            known[step], scored = known.get(step, {}) | report.mean, scored + 1
            if is_first_process():
                book.add(step, report.mean)
    say(f"Scored {scored} of {len(checkpoints)} checkpoints. All scores are in {book.path}")
    whole = (step for step in checkpoints if known.get(step, {}).keys() >= set(plan.scorer.metrics))
    steps = {step: {name: known[step][name] for name in plan.scorer.metrics} for step in whole}
    if plan.flags.json:
        items = [{"step": step, **scores} for step, scores in steps.items()]
        say(json.dumps({"protocol": plan.scorer.protocol, "crop": plan.scorer.crop, "checkpoints": items}), result=True)
    else:
        say(*table(plan.scorer, "by step", {f"{step:,}": scores for step, scores in steps.items()}), result=True)


def _unless_pruned(flags: Namespace, file: Path) -> RestorationNetwork | None:
    """None on all processes if any has come too late."""
    try:
        network = model_from(flags, file)
    except (UserError, FileNotFoundError):
        if file.exists():
            raise
        network = None
    return None if gather([file] if network is None else []) else network


def _score(plan: _Plan, network: RestorationNetwork, title: str) -> Report:
    flags = plan.flags
    tiler = Tiler(network.to(local_device(flags.device)), flags.precision, tiling_from(flags), say)
    restoration = TiledRestoration(tiler, stateless=flags.stateless)
    with memory_advice(LESS_MEMORY), closing(Progress(title, plan.loader.frames_here(), "frame")) as progress:

        def attach(evaluator: Engine) -> None:
            if flags.save is not None:
                saver = ResultSaver(flags.save, flags.save_every, inputs=flags.save_inputs, targets=flags.save_targets)
                saver.attach(evaluator)

        return evaluate(restoration, plan.loader, plan.scorer, lambda _: progress.advance(), attach)
