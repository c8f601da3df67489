"""The README's command for several GPUs, as a user types it: stopped, and then typed again."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import torch

from checks import CheckFailed
from speed.setting import logged, saved_footage

_SCRIPT = Path(__file__).resolve().parents[2] / "experiments/vdblr.py"
_STEPS = 4
_CUT_DOWN = ["--network.width", 4, "--network.blocks", 1, "--frames", 2, "--patch", 32, "--batch", 2]
_MOST_SECONDS = 900


def training(device: torch.device, scratch: Path, compiled: bool = False) -> str:
    """On every GPU, at the published size. On a CPU, two processes train a small network."""
    is_gpu, out = device.type == "cuda", scratch / "run"
    processes = torch.cuda.device_count() if is_gpu and device.index is None else 2 if device.type == "cpu" else 1
    frames = saved_footage(scratch / "frames", *((16, 288, 320) if is_gpu else (5, 48, 64)))
    for split in ("train", "val"):
        for side in ("input", "GT"):
            shutil.copytree(frames, scratch / "DVD" / split / f"{split}-video" / side)
    words = [sys.executable, _SCRIPT, "--recipe", "mtu2", "--data", scratch / "DVD", "--nproc", processes]
    words += ["--out", out, "--device", device, "--log-every", 1, *["--compile"] * compiled, *_CUT_DOWN * (not is_gpu)]
    for step in (_STEPS // 2, _STEPS):
        command = [str(word) for word in (*words, "--stop-at", step)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_MOST_SECONDS, check=False)
        if done.returncode:
            raise CheckFailed(f"it ended with status {done.returncode}, before step {step}:\n{done.stderr[-3000:]}")
    losses, skipped = logged(out, "train/loss"), json.loads((out / "summary.json").read_bytes())["skipped_updates"]
    if len(losses) != _STEPS or not all(map(math.isfinite, losses)) or skipped > _STEPS:
        raise CheckFailed(f"{_STEPS} steps skipped {skipped} updates, and logged the losses {losses}")
    seconds, waited = (logged(out, key)[-1] for key in ("time/step", "time/data"))
    return f"with --nproc {processes}, the last step took {seconds:.3g} s, and waited {waited:.3g} s for data"
