import json

import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

from acutance.media.image_reader import read_image
from acutance.models.files import save_model
from acutance.networks import MTU
from support import ROOT, acutance, panning, save_frames


@pytest.fixture
def model(tmp_path):
    torch.manual_seed(0)
    save_model(MTU(2, 4, 1, 2), tmp_path / "m.safetensors", 0)
    return tmp_path / "m.safetensors"


@pytest.fixture
def data(tmp_path):
    for video, speed in (("a", 4), ("b", 8)):
        save_frames(tmp_path / "data" / video / "GT", panning(3, speed=speed))
        save_frames(tmp_path / "data" / video / "input", [frame // 8 * 8 for frame in panning(3, speed=speed)])
    return tmp_path / "data"


def test_evaluate_scores_what_restore_writes(model, data, tmp_path, capsys):
    assert acutance("evaluate", model, data, "--json", "--save", tmp_path / "saved", "--save-targets") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["protocol"], len(report["items"])) == ("rgb", 6)
    assert report["mean"]["psnr"] == pytest.approx(np.mean([item["psnr"] for item in report["items"]]))
    assert report["input"]["psnr"] == pytest.approx(35.7, abs=0.3)

    assert acutance("restore", model, data / "b/input", tmp_path / "restored", "--precision", "fp32") == 0
    restored, target = read_image(tmp_path / "restored/00002.png"), read_image(data / "b/GT/00002.png")
    assert report["items"][-1]["name"] == "b/00002"
    assert report["items"][-1]["psnr"] == pytest.approx(peak_signal_noise_ratio(target, restored))
    np.testing.assert_array_equal(read_image(tmp_path / "saved/result/b/00002.png"), restored)
    np.testing.assert_array_equal(read_image(tmp_path / "saved/target/b/00002.png"), target)
    assert acutance("evaluate", model, data, "--save", tmp_path / "saved") == 2


@pytest.mark.parametrize("flags", [["--stateless"], ["--radius", 0], ["--protocol", "aligned"]])
def test_flags_that_change_the_score(model, data, capsys, flags):
    for extra in ([], flags):
        assert acutance("evaluate", model, data, "--json", *extra) == 0
    plain, changed = map(json.loads, capsys.readouterr().out.splitlines())
    assert plain["mean"]["psnr"] != changed["mean"]["psnr"]


def test_info(data, tmp_path, capsys):
    save_model(MTU(), tmp_path / "mtu2.safetensors", 0)
    for path in (tmp_path / "mtu2.safetensors", data, ROOT / "tests/fixtures/run-v1"):
        assert acutance("info", path) == 0
    printed = capsys.readouterr().out
    for part in ("1,038,732", "128.1 GMAC", "2 videos (6 frames), 64x48", "at step 1 of 2"):
        assert part in printed


@pytest.mark.parametrize("words", [["restor"], ["train", "vdbl"], ["restore", "a"], ["info", "nowhere"]])
def test_mistakes(words, capsys):
    assert acutance(*words) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
