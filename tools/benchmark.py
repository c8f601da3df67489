"""How much faster mtu2 restores video than the direct implementation: python tools/benchmark.py

Each contender runs in a process of its own, in alternation, and the median of all its frames is reported. Ours is the
path of `acutance restore`, from bytes to bytes. The baseline is timed on its network alone.
"""

import argparse
import json
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image

from acutance.data.videos import windows
from acutance.engine.hardware import choose_device, keep_freed_memory, usable_cores
from acutance.engine.precision import choose_precision
from acutance.inference.stream import restore_frames
from acutance.media.pixels import Pixels, to_tensor
from acutance.networks import MTU
from direct_mtu import DirectMTU

# The first frame has no state, and the second is the first to need memory for one.
WARM_UP_FRAMES = 2


def seconds_per_frame(contender: str, flags: argparse.Namespace) -> list[float]:
    device = choose_device(flags.device)
    torch.manual_seed(0)
    network = MTU().to(device)
    network.initialise("published")
    picture = np.asarray(Image.fromarray(skimage.data.coffee()).resize((flags.width, flags.height)))
    frames = [np.roll(picture, 6 * index, axis=1) for index in range(WARM_UP_FRAMES + flags.frames)]
    results: Iterator[object]
    if contender == "direct":
        results = restore_directly(network, frames, device)
    else:
        keep_freed_memory()
        results = restore_frames(network, frames, contender)
    times = [time.perf_counter() for _ in results][WARM_UP_FRAMES - 1 :]
    return [after - before for before, after in pairwise(times)]


def restore_directly(network: MTU, frames: list[Pixels], device: torch.device) -> Iterator[float]:
    direct, state = DirectMTU(network.state_dict(), len(network.units), network.blocks, network.radius), None
    for window in windows([to_tensor(pixels).contiguous().to(device) for pixels in frames], network.window):
        with torch.no_grad():
            result, state = direct.restore(torch.stack(window)[None], state)
        yield result[0, 0, 0, 0].item()  # waits for a GPU


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--frames", type=int, default=3, help="timed frames a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    flags = parser.parse_args()

    device = choose_device(flags.device)
    times: dict[str, list[float]] = {name: [] for name in ("direct", "fp32", choose_precision("auto", device))}
    for _ in range(flags.rounds):
        for contender, seconds in times.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds += process.submit(seconds_per_frame, contender, flags).result()

    medians = {contender: statistics.median(seconds) for contender, seconds in times.items()}
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{usable_cores()} CPU cores"
    print(f"mtu2 at {flags.width}x{flags.height}, on {hardware}, torch {torch.__version__}")
    for contender, median in medians.items():
        label = "direct, fp32" if contender == "direct" else f"acutance, {contender}"
        print(f"{label:16}{median:8.3f} s a frame{medians['direct'] / median:7.1f}x")
    if flags.json:
        flags.json.write_text(json.dumps({"hardware": hardware, "seconds_per_frame": medians}, indent=2))


if __name__ == "__main__":
    main()
