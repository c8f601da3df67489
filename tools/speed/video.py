"""Restoring video with mtu2, the published network."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import torch
from torch import Tensor

from acutance.engine.precision import autocast
from acutance.media.pixels import to_tensor
from acutance.models.compiling import compile_blocks
from acutance.models.cost import count_macs
from acutance.models.files import save_model
from acutance.networks import MTU
from direct_mtu import DirectMTU
from speed.contest import Clock, contest
from speed.peak import convolution_peak
from speed.report import Cost, Report, Row
from speed.setting import Setting, command, footage, saved_footage


def mtu2() -> MTU:
    torch.manual_seed(0)
    network = MTU()
    network.initialise("published")
    return network


def restoring(setting: Setting, report: Report) -> None:
    model, frames = _files(setting, "restore", setting.frames, setting.size)
    ours = dict.fromkeys(("fp32", setting.precision))
    results = report.contests["restore"] = contest(
        {
            "direct": partial(directly, setting),
            "files": partial(_from_files_to_files, setting, model, frames, setting.frames),
            **{precision: partial(network_alone, replace(setting, precision=precision)) for precision in ours},
            "peak": partial(convolution_peak, setting),
        },
        setting.rounds,
    )
    direct, files, alone, peak = (results[name] for name in ("direct", "files", setting.precision, "peak"))
    name, macs = f"mtu2, {setting.size[1]}x{setting.size[0]}", count_macs(mtu2(), *setting.size)
    over_peak, baseline = alone.over(peak) / macs, "the direct network alone"
    report.rows += [
        Row(f"{name}, `restore` from PNG to PNG", baseline, direct.over(files), "x", setting.target(5, 3)),
        *(Row(f"the network alone, {precision}", baseline, direct.over(results[precision]), "x") for precision in ours),
        Row("the network's time", "its arithmetic at the convolution peak", over_peak, "x", at_most=2),
    ]
    report.costs.append(
        Cost(name, macs / 1e9, alone.median, 1 / over_peak, alone.gigabytes, direct.median, direct.gigabytes)
    )
    report.notes += [
        f"The convolution peak is {1e-9 / peak.median:,.0f} GMAC a second in {setting.precision}.",
        f"{name}: {1 / files.median:.3g} frames a second between files, and {1 / alone.median:.3g} without them.",
    ]


def _files(setting: Setting, name: str, frames: int, size: tuple[int, int]) -> tuple[Path, Path]:
    save_model(mtu2(), model := setting.scratch / "mtu2.safetensors", 0)
    return model, saved_footage(setting.scratch / name, frames, *size)


def _from_files_to_files(setting: Setting, model: Path, folder: Path, frames: int, clock: Clock) -> None:
    """The whole command, but for starting Python."""
    while True:
        command("restore", model, folder, f"{folder}-restored/", "--overwrite", *setting.flags)
        clock.lap(frames)


def windows(setting: Setting) -> Iterator[Tensor]:
    frames = torch.stack([to_tensor(pixels).movedim(0, -1) for pixels in footage(6, *setting.size)])
    frames = frames.to(setting.device).movedim(-1, 1)
    return (frames[None, time % 2 :][:, :5] for time in count())


@torch.inference_mode()
def network_alone(setting: Setting, clock: Clock) -> None:
    network, coming, frames = mtu2().to(setting.device).eval(), windows(setting), 50 if setting.is_gpu else 2
    if setting.compile:
        compile_blocks(network, required=True)
    with autocast(setting.precision, setting.device):
        _, state = network.restore(next(coming))
        while True:
            for _ in range(frames):
                _, state = network.restore(next(coming), state)
            clock.lap(frames)


@torch.inference_mode()
def directly(setting: Setting, clock: Clock) -> None:
    network, coming, frames = mtu2().to(setting.device), windows(setting), 10 if setting.is_gpu else 1
    direct = DirectMTU(network.state_dict(), len(network.units), network.blocks, network.radius)
    _, state = direct.restore(next(coming), None)
    while True:
        for _ in range(frames):
            _, state = direct.restore(next(coming), state)
        clock.lap(frames)
