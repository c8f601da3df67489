"""Reading training clips, and how long the quick recipes wait for theirs."""

import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from acutance.data import HandheldCamera
from acutance.data.cache.filling import fill
from acutance.data.cache.store import FrameStore
from acutance.data.layouts.finding import find_data
from acutance.recipes.shake import Shake
from acutance.registry import modules_of
from acutance.systems.vdblr.clips import DeblurringClips
from speed.commands import Program
from speed.contest import Clock, Result, contest
from speed.report import Report, Row
from speed.setting import Setting, logged, quietly, saved_footage

_CLIP_FRAMES = 13
_VIDEO_RECIPES = [("video", recipe) for recipe in ("denoise", "sr-x2", "sr-x4")]


def cache(setting: Setting, report: Report) -> None:
    """One loader process, with the files of both contenders in the system's page cache."""
    video = setting.scratch / "clips" / "video"
    shutil.copytree(saved_footage(video / "GT", _CLIP_FRAMES + 3, *setting.size), video / "input")
    for teacher in (False, True):
        work = "the same, with the teacher's flow" if teacher else "clips a second from PNG files, with `--cache`"
        contenders = {
            name: partial(_clips, setting, video.parent, teacher, name == "cached") for name in ("decoded", "cached")
        }
        decoded, cached = report.contests.setdefault(work, contest(contenders, setting.rounds)).values()
        report.rows.append(Row(work, "decoding each time", decoded.over(cached), "x", 20))
        report.notes.append(
            f"One loader process makes {1 / cached.median:.3g} clips a second from the cache, and "
            f"{1 / decoded.median:.3g} without it, {'with' if teacher else 'without'} the teacher's flow."
        )
    simulated = contest({"cached": partial(_clips, setting, video / "GT", True, True)}, setting.rounds)
    report.contests["simulated clips"] = simulated
    for work, result in (("pairs, with the teacher's flow", cached), ("a sharp video, blurred", simulated["cached"])):
        report.rows.append(Row(f"mtu2's cached clips of {work}", "", 1 / result.median, " a second", 40))


def waiting(setting: Setting, report: Report) -> None:
    every = [*((system, "quick") for system in modules_of("acutance.experiments")), *_VIDEO_RECIPES]
    for system, recipe in [("deepdeblur", "quick")] if setting.small else every:
        name, waited = f"{recipe} {system}", partial(_waited, setting, system, recipe)
        results = report.contests[name] = contest({"share": waited}, 1, warm_up=False)
        share = 100 * results["share"].median
        report.rows.append(Row(f"waiting for data, {name}", "the step's time", share, "%", at_most=5))


def _clips(setting: Setting, data: Path, teacher: bool, is_cached: bool, clock: Clock) -> None:
    scenes, patch = find_data(str(data)).first_of("all"), min(setting.side, *setting.size) // 4 * 4
    clips = DeblurringClips(
        scenes,
        HandheldCamera(Shake(shared_noise=True)),
        frames=_CLIP_FRAMES,
        patch=patch,
        teacher=teacher,
        coarse_teacher=True,
    )
    if is_cached:
        clips.cache.store = FrameStore(setting.scratch / "cache")
        with quietly():
            fill(clips.cache.store, clips.sources())
    rng, count = np.random.default_rng(0), 16 if is_cached else 2
    while True:
        for _ in range(count):
            clips.draw(int(rng.integers(len(clips))), rng)
        clock.lap(count)


def _waited(setting: Setting, system: str, recipe: str, clock: Clock) -> None:
    """Of the first steps, without those of the log's first line, in which photographs are still being decoded."""
    out, (steps, every) = setting.scratch / f"{recipe}-{system}", (2, 1) if setting.small else (60, 10)
    words = ["--stop-at", steps, "--log-every", every, "--validate-every", 0, *setting.flags, "--no-compile"]
    words += ["--recipe", recipe, *["--workers", setting.workers] * bool(setting.workers)]
    # In a fresh interpreter, since the command prepares torch's threads.
    Program([sys.executable, "-m", "acutance", "train", system, "--out", out, "--restart", *words]).run(Result())
    clock.report(sum(logged(out, "time/data")[1:]) / sum(logged(out, "time/step")[1:]))
