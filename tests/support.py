"""What several test files need."""

import json
import os
import socket
import subprocess
import sys
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from acutance.cli import main
from acutance.engine import Supervised, create_trainer
from acutance.models.chunks import Chunk
from acutance.models.files import save_model
from acutance.models.loading import load_model
from acutance.models.network import RestorationNetwork, built_in_networks
from acutance.networks import HyTIP
from acutance.registry import from_each_system, modules_of

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs reference vectors and sample data in ../shared")

TINY = ["--network.width", "4", "--patch", "16", "--frames", "2", "--val-crop", "32", "--val-frames", "3"]
TINY += ["--precision", "fp32", "--device", "cpu"]
# The quick recipe has one unit and one optimiser.
ALL_LOSSES = ["--network.units", "2", "--network.radius", "1", "--motion-loss", "true", "--side-loss", "true"]


def acutance(*words):
    """Run the command in this process, and return its exit status."""
    try:
        main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code
    return 0


def train(out, *words):
    return acutance("train", "vdblr", *TINY, "--out", out, *words)


def python(*words, cwd=None, status=0, env=None):
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600, env=os.environ | (env or {}))
    assert done.returncode == status, done.stdout + done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def read_log(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def read_summary(run):
    return json.loads((run / "summary.json").read_text())


def reference(file):
    """An authors' network, and the vectors that their code made with it."""
    path = SHARED / "reference" / file
    return load_model(path), {key: torch.tensor(value) for key, value in np.load(path.with_suffix(".npz")).items()}


def assert_matches(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


def small_network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 3, 3, padding=1))


def pairs(count, size=2):
    generator = torch.Generator().manual_seed(1)
    return [tuple(torch.rand(2, size, 3, 12, 12, generator=generator)) for _ in range(count)]


def small_trainer(network=None, optimizer=torch.optim.Adam, lr=1e-2, **options):
    network = network or small_network()
    task = Supervised(network, {"l1": F.l1_loss})
    return create_trainer(task, optimizer(network.parameters(), lr=lr), **options), network


def flat(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


@cache
def _photograph(name):
    """Decoded once, since that takes longer than many a test."""
    return getattr(skimage.data, name)()


def panning(count, height=48, width=64, speed=2):
    """Frames of a photograph whose content moves left by `speed` pixels a frame."""
    image = _photograph("astronaut")
    return [image[60 : 60 + height, 150 + speed * t : 150 + speed * t + width].copy() for t in range(count)]


def save_frames(folder, frames, name="{:05d}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / name.format(index))
    return folder


def save_video(path, frames, codec="libx264", times=None, sound=False, **container_options):
    with av.open(str(path), "w", options=container_options) as output:
        stream = output.add_stream(codec, 25, options={"crf": "10", "g": "6"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv444p" if stream.height % 2 or stream.width % 2 else "yuv420p"
        track = output.add_stream("aac", 8000, layout="mono") if sound else None
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = times[index] if times else index, Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
        if track:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(4000, dtype=np.float32))[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 8000, 0
            output.mux(track.encode(tone) + track.encode(None))
    return path


TINY_CODEC = {
    "blocks": [0, 0, 0, 0, 1],
    **{f"{part}_widths": [4] for part in ("intra", "inter", "flow", "mask")},
    **{f"{part}_widths": [4, 4, 4] for part in ("motion", "context")},
    **dict.fromkeys(("intra_latent", "inter_latent"), 8),
    **dict.fromkeys(("intra_hyper", "motion_hyper", "inter_hyper", "motion_latent", "flow_levels"), 2),
    "flow_kernel": 3,
    "flow_finest": 4,
    "transformer_depth": 1,
    "transformer_heads": 2,
}
SMALL = {
    "image": ["--network.arguments", "{num_feat: 4, num_conv: 1}"],
    "restormer": ["--network.width", 4, "--network.blocks", 1, 1, 1, 1, "--network.refinement", 0],
    "deepdeblur": ["--network.width", 4, "--network.blocks", 1, "--patch", 16],
    "d2csr": ["--network.width", 4, "--network.blocks", 1, "--network.reduction", 2, "--network.blend-width", 4],
    "video": ["--network.arguments", "{width: 8, memory: 4}", "--patch", 16, "--frames", 2, "--val-frames", 2],
}


SMALL_CODEC = [word for key, size in TINY_CODEC.items() for word in (f"--network.{key}", *np.atleast_1d(size))]
SMALL_CODEC += ["--network.architecture", "hytip", "--patch", 64, "--val-frames", 3]
SMALL_WAVELET = ["--network.level-widths", 8, 8, "--patch", 64, "--frames", 1, "--val-frames", 2, "--val-crop", 32]


def stirred(network, path, noise, step=7):
    torch.manual_seed(0)
    network.initialise("identity")
    for parameter in network.parameters():
        parameter.data += noise * torch.randn_like(parameter)
    save_model(network, Path(path), step)


def stirred_wavelet(noise=0.02, **sizes):
    small = {"level_widths": [8, 8], "level_blocks": [1, 1], "filter_width": 8, "grid_width": 8}
    return stirred_codec(noise, architecture="hytip-wavelet", **small | sizes)


def stirred_codec(noise=0.05, **sizes):
    """With noise on its weights, since most last layers start at zero and would hide all that lies before them."""
    torch.manual_seed(0)
    codec = HyTIP(**TINY_CODEC | sizes)
    for parameter in codec.parameters():
        parameter.data += noise * torch.randn_like(parameter)
    return codec


def small_flags(experiment):
    sizes = SMALL_CODEC if experiment == "hytip" else SMALL[experiment]
    return [*sizes, "--val-crop", 48, "--precision", "fp32", "--device", "cpu"]


def train_small(experiment, out, *words):
    return acutance("train", experiment, *small_flags(experiment), "--out", out, *words)


def untimed(run):
    return [{key: value for key, value in line.items() if not key.startswith("time/")} for line in read_log(run)]


def logged(run, key):
    return {line["step"]: line[key] for line in read_log(run) if key in line}


def printed_json(capsys, *words):
    capsys.readouterr()
    assert acutance(*words, "--json") == 0
    return json.loads(capsys.readouterr().out)


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def identity(network, folder):
    """A model file in which an image network starts as near to its input as it can."""
    network.start_as_identity()
    save_model(network, folder / f"{network.architecture}.safetensors", 0)
    return folder / f"{network.architecture}.safetensors"


def photographs(height=48, width=64):
    """Parts of three photographs that look nothing alike."""
    whole = map(_photograph, ("astronaut", "coffee", "chelsea"))
    return [image[80 : 80 + height, 150 : 150 + width].copy() for image in whole]


BUNDLED = {
    "denoise-video": "video",
    "deblur-video": "vdblr",
    "upscale-video-x2": "video",
    "upscale-video-x4": "video",
    "denoise": "restormer",
    "deblur": "deepdeblur",
    "upscale-x2": "d2csr",
    "upscale-x4": "d2csr",
    "codec-v1": "hytip",
}
# The recipes from whose results some of them were trained.
EARLIER_RUNS = {
    "denoise-start": "denoise",
    "denoise-white": "denoise",
    "denoise-video-start": "denoise-video",
    "upscale-video-start-x4": "upscale-video-x4",
    "deblur-start": "deblur",
    "upscale-start": "upscale-x2",
    "upscale-jpeg": "upscale-x2",
    "codec-start": "codec-v1",
}
EXPERIMENTS = modules_of("acutance.experiments")
RECIPES = {
    kind.experiment: kind
    for module in from_each_system("recipe")
    for kind in vars(module).values()
    if getattr(kind, "__module__", None) == module.__name__ and hasattr(kind, "experiment")
}
ARCHITECTURES = {
    name: kind
    for name, kind in built_in_networks().items()
    if issubclass(kind, RestorationNetwork) and name != "spandrel"  # which test_community.py covers
}


def tiles_for(tiler, height, width):
    """The grid that it plans for one photograph, which takes no memory."""
    image = torch.zeros(3, dtype=torch.uint8).expand(height, width, 3)
    return tiler._plan(Chunk([image], range(1), is_last=True), "fp32", torch.uint8)
