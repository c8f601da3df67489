"""The experiment `video`, and the guide to it."""

import re
import shlex
from pathlib import Path

import av
import numpy as np
import pytest
import safetensors.torch
import torch
from torch.nn import functional as F

import clip_nets
from acutance import engine, training
from acutance.models import RestorationNetwork
from acutance.models.adapter import adapt
from acutance.models.loading import load_model
from acutance.recipes.reading import named_recipes
from acutance.systems.video import AnyVideoRecipe
from support import (
    ROOT,
    acutance,
    flat,
    logged,
    panning,
    photographs,
    printed_json,
    read_summary,
    save_frames,
    save_video,
)

BRIEF = ["--steps", 2, "--batch", 2, "--patch", 16, "--val-frames", 3, "--precision", "fp32", "--device", "cpu"]
PHOTOS = ["--data", "photos", "--val-data", "photos/00000.png"]
LOCAL = ["--recipe", "sr-x2", "--network", "clip_nets:Local"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_frames(Path("photos"), photographs(48, 64))


def train(out, *words):
    return acutance("train", "video", *BRIEF, "--out", out, *words)


def stored(run):
    return safetensors.torch.load_file(f"{run}/last.safetensors")


@pytest.mark.slow
def test_the_guide(quick_processes):
    page = (ROOT / "docs/video-models.md").read_text()
    [source], [commands] = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "sh"))
    Path("my_video.py").write_text(source)
    save_video(Path("small.mp4"), panning(40, 24, 32), sound=True)
    learn, *uses = (words[1:] for words in map(shlex.split, commands.splitlines()))
    learn += [*BRIEF, *PHOTOS, "--steps", 12]
    for more in (["--out", "whole"], ["--stop-at", 5], []):
        assert acutance(*learn, *more) == 0
    torch.testing.assert_close(stored("runs/two-way"), stored("whole"), atol=0, rtol=0)
    assert read_summary(Path("whole"))["best"]["step"] > 0
    for words in uses:
        small = ["--size", 32] if words[0] == "compare" else []
        assert acutance(*["photos/00001.png" if word == "builtin" else word for word in words], *small) == 0
    with av.open("large.mp4") as large:
        [video], [_] = large.streams.video, large.streams.audio
        assert (video.frames, video.height, video.width) == (40, 48, 64)
    assert Path("two-way.onnx").is_file()


class Echo(RestorationNetwork):
    window = 3

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Conv2d(12, 3, 1)

    def forward(self, window, state=None):
        result = self.layer(torch.cat((*window.unbind(1), *(state or (window[:, 1],))), dim=1))
        return result, (result,)


def unrolled(network, clip):
    padded, state, results = torch.cat((clip[:, :1], clip, clip[:, -1:]), dim=1), None, []
    for time in range(clip.shape[1]):
        result, state = network(padded[:, time : time + 3], state)
        results.append(result)
    return torch.stack(results, dim=1)


def local():
    torch.manual_seed(0)
    return adapt(clip_nets.Local, "clip_nets:Local", {}, takes_clips=True)


@pytest.mark.parametrize(("build", "call"), [(local, lambda network, clip: network.module(clip)), (Echo, unrolled)])
def test_the_task_gives_the_weights_of_a_bare_loop_through_time(build, call):
    ours, bare = build(), build()
    batches = [(torch.rand(2, 4, 3, 6, 6), torch.rand(2, 4, 3, *[6 * ours.scale] * 2)) for _ in range(3)]
    task = training.ClipRestoration(ours, {"mse": F.mse_loss})
    engine.create_trainer(task, torch.optim.SGD(ours.parameters(), lr=0.5)).run(batches)
    optimizer = torch.optim.SGD(bare.parameters(), lr=0.5)
    for source, target in batches:
        optimizer.zero_grad()
        F.mse_loss(call(bare, source), target).backward()
        optimizer.step()
    torch.testing.assert_close(flat(ours), flat(bare))


@pytest.mark.slow
def test_the_quick_recipe_learns_and_fine_tuning_keeps_its_task(capsys):
    sizes = ["--network.arguments", "{width: 8, levels: 1}", "--degradation", "[gaussian_noise: {sigma: 20}]"]
    assert train("run", *PHOTOS, *sizes, "--steps", 60, "--batch", 4, "--frames", 2) == 0
    scores = logged(Path("run"), "val/psnr")
    assert scores[60] > scores[0] + 1
    assert train("tuned", *PHOTOS, "--init", "run") == 0
    assert logged(Path("tuned"), "val/psnr")[0] == pytest.approx(scores[60], abs=1e-3)


FROM_A_MODEL = ("upscale-video-start-x4", "upscale-video-x4")


@pytest.mark.parametrize(
    "name", sorted(named_recipes(AnyVideoRecipe).keys() - {"finetune", "basicvsr", "quick", *FROM_A_MODEL})
)
def test_every_recipe_trains_and_evaluate_repeats_its_validation(name, capsys):
    scale = {"x2": 2, "x4": 4}.get(name[-2:], 1)
    network = ["--network", "clip_nets:Local" if scale == 2 else "clip_nets:Pairs"] if scale < 4 else []
    save_frames(Path("photos"), photographs(64, 64))
    assert train("run", *PHOTOS, "--recipe", name, *network, "--val-frames", 8, "--steps", 4) == 0
    scores = printed_json(capsys, "evaluate", "run", "photos/00000.png", *network)
    assert scores["mean"]["psnr"] == pytest.approx(read_summary(Path("run"))["best"]["psnr"], abs=1e-3)


def test_a_network_of_one_length_trains_in_phases_of_other_lengths_and_exports():
    assert train("run", *PHOTOS, "--network", "clip_nets:Fives", "--steps", 10) == 0
    assert acutance("export", "run", "run.onnx", "--network", "clip_nets:Fives") == 0


def test_videos_pairs_and_a_gan():
    sharp = panning(9, 48, 64)
    save_video(Path("video.mp4"), sharp)
    save_frames(Path("truth/a"), sharp)
    save_frames(Path("small/a"), [frame[::2, ::2] for frame in sharp])
    mix = "[{path: video.mp4}, {path: truth, inputs: small}, {path: photos}]"
    losses = ["--losses", "{l1: 1, gan: 0.1}", "--discriminator.width", 4, "--log-every", 1]
    assert train("run", *LOCAL, "--datasets", mix, *PHOTOS[2:], "--frames", 3, "--batch", 6, *losses) == 0
    assert list(logged(Path("run"), "train/loss/gan")) == [1, 2]


@pytest.mark.parametrize("steps", ["[grain, h264]", "[camera_shake: {min_speed: 3, max_speed: 3}]"])
def test_a_grey_network(steps, capsys):
    Path("grey.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Conv3d):\n"
        "    def __init__(self): super().__init__(1, 1, 3, padding=1)\n"
        "    def forward(self, clip): return super().forward(clip.transpose(1, 2)).transpose(1, 2)\n"
    )
    named = ["--network", "grey.py:Net"]
    assert train("run", *PHOTOS, *named, "--network.channels", 1, "--degradation", steps, "--frames", 2) == 0
    assert np.isfinite(printed_json(capsys, "evaluate", "run", "photos/00000.png", *named)["mean"]["psnr"])


def test_phases_set_the_clips_length_and_what_learns(monkeypatch):
    seen, forward = [], clip_nets.Local.forward

    def watched(self, clip):
        if self.training and len(clip) == 3:
            seen.append((clip.shape[1], self.body[0].weight.detach().clone(), self.body[2].weight.detach().clone()))
        return forward(self, clip)

    monkeypatch.setattr(clip_nets.Local, "forward", watched)
    phases = "[{length: 1, frames: 2, freeze: [body.0]}, {length: 2, frames: 5}]"
    rates = ["--optimizer", "adam", "--lr", 0.01, "--lr-factors", "{body.0: 0.1}", "--schedule.kind", "constant"]
    words = [*LOCAL, *PHOTOS, "--steps", 3, "--batch", 3, "--phases", phases, *rates, "--schedule.warmup", 0]
    assert train("run", *words) == 0
    lengths, first, last = zip(*seen, strict=True)
    assert lengths == (2, 5, 5)
    assert torch.equal(first[0], first[1])
    # Adam's first step is as large as its learning rate.
    assert (first[2] - first[1]).abs().max().item() == pytest.approx(0.001, rel=0.01)
    assert (last[1] - last[0]).abs().max().item() == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(
    ("experiment", "words", "message"),
    [
        ("video", [*LOCAL, "--lr-factors", "{bodie: 0.1}"], "there is no bodie. Did you mean body"),
        ("video", ["--network", "clip_nets:Local"], "take --recipe sr-x2"),
        ("video", ["--network", "clip_nets:ChannelsFirst"], "clip.transpose(1, 2)"),
        (
            "video",
            [
                "--network",
                "torch.nn:Conv2d",
                "--network.arguments",
                "{in_channels: 3, out_channels: 3, kernel_size: 1}",
            ],
            "(batch, frames, channels",
        ),
        ("image", ["--network", "fusion"], "experiment video"),
        ("image", ["--network", "clip_nets:Local"], "experiment video"),
        ("vdblr", ["--network", "clip_nets:Fours"], "experiment video"),
        ("vdblr", ["--network", "clip_nets:Pairs"], "experiment video"),
    ],
)
def test_a_network_that_does_not_fit_is_refused_before_the_run(experiment, words, message, capsys):
    assert acutance("train", experiment, *PHOTOS, "--patch", 16, "--out", "run", *words) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()


def test_an_upscaler_starts_from_the_layers_of_another_scale_that_fit(tmp_path, capsys):
    words = ["train", "video", "--recipe", "upscale-video-x4", "--data", "builtin", "--steps", 1, "--batch", 1]
    words += ["--patch", 16, "--frames", 2, "--val-crop", 32, "--val-frames", 2, "--lr", 1e-6, "--precision", "fp32"]
    assert acutance(*words, "--out", tmp_path / "run") == 0
    ours, theirs = load_model(tmp_path / "run/last.safetensors"), load_model(Path("upscale-video-x2"))
    assert ours.scale == 4
    torch.testing.assert_close(flat(ours.single.body), flat(theirs.single.body), atol=1e-4, rtol=0)
    assert acutance(*words, "--network", "clip_nets:Local", "--out", tmp_path / "own") == 2
    assert "needs all of its weights from init" in capsys.readouterr().err
