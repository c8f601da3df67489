"""acutance evaluate MODEL DATA"""

import json
from argparse import Namespace
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ignite.distributed as idist

from acutance.cli.model import model_from
from acutance.console import Progress, say
from acutance.data.layouts import find_data
from acutance.data.scene import summarise
from acutance.data.splits import SCORED_SPLITS
from acutance.data.videos import VideoLoader
from acutance.engine import launch
from acutance.engine.hardware import choose_device, own_device
from acutance.engine.precision import usable_precision
from acutance.errors import UserError
from acutance.inference.evaluation import Report, Restoration, evaluate
from acutance.media.pictures import write_picture
from acutance.media.pixels import to_pixels
from acutance.networks import RestorationNetwork


def run(flags: Namespace) -> None:
    precision = usable_precision(flags.precision, choose_device(flags.device, flags.nproc or 1))
    network = model_from(flags)
    data = find_data(flags.data, blur_folder=flags.blur_folder, folders=flags.folders)
    scenes = data.first_of(*SCORED_SPLITS)[: flags.limit]
    loader = VideoLoader(scenes, network.window, flags.shake)
    if flags.save is None and (flags.save_inputs or flags.save_targets):
        raise UserError("--save-inputs and --save-targets need a folder: add --save DIR.")
    if flags.save is not None and flags.save.exists() and any(flags.save.iterdir()) and not flags.overwrite:
        raise UserError(f"{flags.save} is not empty. Add --overwrite, or choose another folder.")
    split = next(split for split in SCORED_SPLITS if split in data.splits)
    say(f"Scoring {summarise(scenes)}{'' if split == 'all' else f' of the {split} split'} ({data.layout})")
    launch(_score, flags, network, loader, precision, nproc=flags.nproc, device=flags.device, timeout=flags.timeout)


def _score(flags: Namespace, network: RestorationNetwork, loader: VideoLoader, precision: str) -> None:
    restoration = Restoration(network.to(own_device(flags.device)), stateless=flags.stateless)
    folders = _folders(flags)
    frames = sum(map(loader.length, loader.share(idist.get_rank(), idist.get_world_size())))
    with closing(Progress("scoring", frames, "frame")) as progress:

        def on_frame(output: Mapping[str, Any]) -> None:
            progress.advance()
            for key, folder in folders.items():
                # A database's keys are free text, and must not lead out of the folder.
                parts = [part for part in output["names"][0].split("/") if part not in ("", "..")]
                write_picture(to_pixels(output[key][0]), folder / f"{'/'.join(parts)}.png")

        report = evaluate(restoration, loader, flags.protocol, precision, on_frame)
    say(json.dumps(asdict(report)) if flags.json else _table(report), result=True)


def _folders(flags: Namespace) -> dict[str, Path]:
    """Where to save which of the evaluator's outputs."""
    if not (flags.save_inputs or flags.save_targets):
        return {} if flags.save is None else {"y_pred": flags.save}
    wanted = (("y_pred", "result", True), ("x", "input", flags.save_inputs), ("y", "target", flags.save_targets))
    return {key: flags.save / name for key, name, asked in wanted if asked}


def _table(report: Report) -> str:
    gain = {name: report.mean[name] - report.input[name] for name in report.mean}
    return (
        f"{report.protocol} protocol, mean of {len(report.items):,} frames\n"
        f"            PSNR     SSIM\n"
        f"input   {report.input['psnr']:8.2f} {report.input['ssim']:8.4f}\n"
        f"result  {report.mean['psnr']:8.2f} {report.mean['ssim']:8.4f}\n"
        f"gain    {gain['psnr']:+8.2f} {gain['ssim']:+8.4f}"
    )
