"""Whole commands, each in a fresh interpreter: beside FFmpeg, beside another checkout, and their start and memory."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from acutance.engine.hardware import usable_cores
from acutance.models.loading import load_model
from speed.contest import Result, gigabytes_of
from speed.report import Report, Row
from speed.setting import Setting, footage, saved_video

_FULL_HD = 1080, 1920
# A process inherits the peak memory of the one that starts it, so a small one does.
_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Program:
    words: Sequence[object]
    checkout: Path | None = None
    """Whose `acutance` it imports."""
    cores: int | None = None

    def run(self, result: Result) -> None:
        environment = os.environ | ({"OMP_NUM_THREADS": "1"} if self.cores else {})
        cores = sorted(os.sched_getaffinity(0))[: self.cores] if self.cores else None
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _WATCHER, *map(str, self.words)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=self.checkout,
            env=environment,
            preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, self.words))} has failed: {done.stderr}")
        seconds, peak = map(float, done.stdout.split()[-2:])
        result.samples.append(seconds)
        result.gigabytes = max(result.gigabytes, gigabytes_of(peak))


def nlmeans(setting: Setting, report: Report) -> None:
    if not shutil.which("ffmpeg"):
        report.notes.append("`nlmeans` was not timed, since there is no `ffmpeg`.")
        return
    video, out = saved_video(setting.scratch, 3 * setting.frames, *setting.size), setting.scratch / "restored.mp4"
    encoder = ["-c:v", "libx264", "-preset", "fast", "-crf", "14", "-x264-params", "rc-lookahead=5"]
    programs = {
        "nlmeans": Program(["ffmpeg", "-y", "-i", video, "-vf", "nlmeans", *encoder, out]),
        "ours": Program(_acutance("restore", "denoise-video", video, out, *setting.flags)),
    }
    theirs, ours = _in_turns(report, "nlmeans", programs, setting.rounds)
    report.rows.append(
        Row(f"denoise-video, {3 * setting.frames} frames", "FFmpeg's `nlmeans`", theirs.over(ours), "x", 1)
    )


def against(setting: Setting, report: Report) -> None:
    """The older checkout is the last to write the compressed file, since only the newer reads both."""
    if setting.against is None:
        return
    video, out = saved_video(setting.scratch, long := 3 * setting.frames, *setting.size), setting.scratch / "restored"
    small = saved_video(setting.scratch, setting.frames, *(3 * side // 4 for side in setting.size))
    compress = _acutance("compress", "codec-v1", small, file := out.with_suffix(".acv"))
    for name, least, words in (
        (
            f"deblur-video, {long} frames",
            2,
            _acutance("restore", "deblur-video", video, out.with_suffix(".mp4"), *setting.flags),
        ),
        (f"codec-v1, encoding {setting.frames} frames", None, compress),
        (
            f"codec-v1, decoding {setting.frames} frames",
            1.5,
            _acutance("decompress", "codec-v1", file, out.with_suffix(".y4m")),
        ),
    ):
        programs = {"ours": Program(words), "theirs": Program(words, setting.against)}
        ours, theirs = _in_turns(report, f"{name}, against", programs, setting.rounds)
        report.rows.append(Row(name, str(setting.against), theirs.over(ours), "x", least))


def x265(setting: Setting, report: Report) -> None:
    """How many times as long the codec takes. Its times hardly depend on the footage or the quality."""
    if not shutil.which("ffmpeg"):
        report.notes.append("The codec was not timed beside x265, since there is no `ffmpeg`.")
        return
    video = saved_video(setting.scratch, setting.frames, *(3 * side // 4 for side in setting.size))
    ours, theirs, out = (setting.scratch / f"coded{suffix}" for suffix in (".acv", ".mp4", ".y4m"))
    for work, words, of_ffmpeg in (
        ("encode", ("compress", "codec-v1", video, ours), (video, "-c:v", "libx265", theirs)),
        ("decode", ("decompress", "codec-v1", ours, out), (theirs, out)),
    ):
        programs = {"x265": Program(["ffmpeg", "-y", "-i", *of_ffmpeg]), "ours": Program(_acutance(*words))}
        standard, learned = _in_turns(report, f"codec, {work}", programs, setting.rounds)
        name = f"the time for codec-v1 to {work} {setting.frames} frames"
        report.rows.append(Row(name, "FFmpeg, with x265", learned.over(standard), "x"))


def start(setting: Setting, report: Report) -> None:
    Image.fromarray(next(footage(1, 32, 32))).save(image := setting.scratch / "tiny.png")
    programs = {
        "torch": Program([sys.executable, "-c", "import torch"]),
        "ours": Program(_acutance("restore", "denoise", image, image.with_stem("restored"), *setting.flags)),
    }
    torch, ours = _in_turns(report, "start", programs, 1 if setting.small else 3 * setting.rounds)
    report.rows.append(Row("the time to restore one tiny image", "`import torch`", ours.over(torch), "x", at_most=1.4))


def memory(setting: Setting, report: Report) -> None:
    """Once each. A video is long enough to fill the encoder's queue."""
    for name in setting.models:
        network = load_model(Path(name))
        size = [side // network.scale for side in (setting.size if setting.small else _FULL_HD)]
        if network.takes_video:
            source = saved_video(setting.scratch, 2 if setting.small else 20, *size)
        else:
            Image.fromarray(next(footage(1, *size))).save(source := setting.scratch / "large.png")
        program = Program(_acutance("restore", name, source, source.with_stem("restored"), *setting.flags))
        [result] = _in_turns(report, f"{name}, memory", {name: program}, 1)
        report.rows.append(Row(f"{name}, peak memory for a 1080p result", "", result.gigabytes, " GB", at_most=1.5))


def sharing(setting: Setting, report: Report) -> None:
    """Once each, on a CPU. The video is long, so that starting the processes counts for little."""
    if setting.is_gpu or setting.small or usable_cores() < 2 or not hasattr(os, "sched_setaffinity"):
        return
    frames, size = 40 * setting.frames, [side // 2 for side in setting.size]
    words = _acutance(
        "restore", "denoise-video", saved_video(setting.scratch, frames, *size), setting.scratch / "shared.mp4"
    )
    programs = {str(count): Program([*words, *setting.flags, "--nproc", count], cores=count) for count in (1, 2)}
    one, two = _in_turns(report, "sharing", programs, 1)
    work = f"denoise-video, {frames} frames of {size[1]}x{size[0]} on two processes"
    report.rows.append(Row(work, "one process, on one core", one.over(two), "x", 1.7))


def _acutance(*words: object) -> list[object]:
    return [sys.executable, "-m", "acutance", *words, "--overwrite"]


def _in_turns(report: Report, name: str, programs: Mapping[str, Program], rounds: int) -> list[Result]:
    results = report.contests[name] = {title: Result() for title in programs}
    for _ in range(rounds):
        for title, program in programs.items():
            program.run(results[title])
    return [*results.values()]
