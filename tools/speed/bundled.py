"""Each bundled restoration model through `acutance.load`, from file to file, and in other runtimes."""

from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path

import acutance
from acutance.models.cost import count_macs
from acutance.models.loading import load_model
from speed.contest import Clock, contest
from speed.peak import convolution_peak
from speed.peers import peers_of
from speed.report import Cost, Report, Row
from speed.setting import Setting, command, footage, saved_video

_AT_THE_LIMIT = 0.8
"""Of the convolution peak. Little is left to gain above it."""


def restoring(setting: Setting, report: Report) -> None:
    for name in setting.models:
        network = load_model(Path(name))
        size, chunking = setting.input_size(network.scale), network.chunking()
        # A turn is one chunk, or a few windows.
        frames = max(chunking.step, 3 if network.takes_video else 1)
        frames *= 20 if setting.is_gpu else 1
        peers, video = peers_of(setting, name, network), saved_video(setting.scratch, frames, *size)
        contenders = {
            "load": partial(_loaded, setting, name, size, frames),
            "command": partial(_from_file_to_file, setting, name, video, frames),
            "peak": partial(convolution_peak, setting),
        }
        results = contest(contenders | peers, setting.rounds, plain_allocator=("load", "command"))
        report.contests[name], ours, macs = results, results["load"], count_macs(network, *size)
        share = macs * results["peak"].over(ours)
        report.rows.append(Row(f"{name}, `acutance.load`", "the command", results["command"].over(ours), "x", 0.9))
        least = 1 if share >= _AT_THE_LIMIT else 1.25
        report.rows += [Row(f"{name}, `acutance.load`", peer, results[peer].over(ours), "x", least) for peer in peers]
        report.costs.append(Cost(name, macs / 1e9, ours.median, share, ours.gigabytes))
    report.notes.append(f"The convolution peak is {1e-9 / results['peak'].median:,.0f} GMAC a second.")


def _loaded(setting: Setting, name: str, size: tuple[int, int], frames: int, clock: Clock) -> None:
    """From bytes to bytes, in a video that plays back and forth without end."""
    model = acutance.load(name, device=setting.device, precision=setting.precision, compile=setting.compile)  # type: ignore[arg-type]
    clip = [*footage(8, *size)]
    results = iter(model.restore(cycle(chain(clip, clip[-2:0:-1]))))
    while True:
        clock.lap(sum(1 for _ in islice(results, frames)))


def _from_file_to_file(setting: Setting, name: str, video: Path, frames: int, clock: Clock) -> None:
    """The whole command, but for starting Python."""
    while True:
        command("restore", name, video, video.with_name("restored.y4m"), "--overwrite", *setting.flags)
        clock.lap(frames)
