import sys

import pytest
import torch
import yaml

from acutance.models.loading import load_model
from acutance.training import planning
from acutance.training.folder import RunFolder
from support import (
    ALL_LOSSES,
    TINY,
    acutance,
    flat,
    panning,
    python,
    read_log,
    read_summary,
    save_frames,
    save_video,
    train,
    untimed,
)

OFTEN = ["--validate-every", 4, "--checkpoint-every", 3, "--log-every", 2, "--log-images-every", 2, *ALL_LOSSES]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def weights(run):
    return flat(load_model(run / "last.safetensors"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    assert train(run, "--steps", 50, *OFTEN) == 0
    return run


@pytest.mark.slow
def test_the_run_folder(finished):
    assert {path.name for path in finished.glob("[!.]*")} == {
        *("recipe.yaml", "log.jsonl", "train.log", "tensorboard", "samples", "checkpoints"),
        *("best.safetensors", "last.safetensors", "summary.json", "headers.json"),
    }
    summary, log = read_summary(finished), read_log(finished)
    scores = {line["step"]: line["val/psnr"] for line in log if "val/psnr" in line}
    assert list(scores) == [*range(0, 50, 4), 50]
    assert (summary["step"], summary["finished"], summary["protocol"]) == (50, True, "rgb")
    assert summary["best"] == {"step": max(scores, key=scores.get), "psnr": max(scores.values())}
    assert summary["input"]["psnr"] == pytest.approx(scores[0])
    assert {"epoch", "train/loss", "train/loss/motion", "lr", "time/step", "time/data"} <= set(log[1])
    assert len(list((finished / "checkpoints").iterdir())) == 3 + 2
    assert len(list((finished / "samples").iterdir())) == 10 + 10
    assert (finished / "train.log").read_text().count("step 4: validation") == 1


@pytest.mark.slow
def test_the_quick_recipe_learns(tmp_path):
    assert acutance("train", "vdblr", "--steps", 120, "--val-crop", 192, "--out", tmp_path) == 0
    summary = read_summary(tmp_path)
    assert summary["best"]["psnr"] > summary["input"]["psnr"] + 0.1
    assert yaml.safe_load((tmp_path / "recipe.yaml").read_text())["precision"] != "auto"


def test_a_run_in_bf16_goes_on_in_fp32_on_a_cpu_without_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    words = ["--steps", 3, "--validate-every", 0]
    assert train(tmp_path, *words, "--precision", "bf16", "--stop-at", 1) == 0
    assert "no bf16 arithmetic" in capsys.readouterr().err
    assert train(tmp_path, *words, "--precision", "fp32", "--stop-at", 2) == 0
    assert acutance("train", "vdblr", "--out", tmp_path) == 0
    assert capsys.readouterr().err.count("in fp32") == 2


@pytest.mark.slow
def test_stopping_and_resuming_changes_nothing(finished, tmp_path):
    for stop in (5, 5, 44):
        assert train(tmp_path, "--steps", 50, *OFTEN, "--stop-at", stop, "--workers", 1) == 0
        assert (read_summary(tmp_path)["step"], read_summary(tmp_path)["finished"]) == (stop, False)
    assert train(tmp_path, "--steps", 50, *OFTEN) == 0
    assert torch.equal(weights(tmp_path), weights(finished))
    assert untimed(tmp_path) == untimed(finished)
    assert read_summary(tmp_path)["best"] == read_summary(finished)["best"]


def test_going_on_from_a_checkpoint_in_a_new_folder(finished, tmp_path):
    assert acutance("train", "vdblr", "--resume", finished / "checkpoints/latest-0000048.pt", "--out", tmp_path) == 0
    assert torch.equal(weights(tmp_path), weights(finished))
    assert read_log(tmp_path)[0]["step"] == 48


def test_a_finished_or_different_run_is_left_untouched(finished, capsys):
    before = contents(finished)
    assert train(finished, "--steps", 50, *OFTEN) == 0
    assert acutance("train", "vdblr", "--recipe", finished / "recipe.yaml", "--out", finished) == 0
    assert capsys.readouterr().out.count("is finished") == 2
    assert train(finished, "--steps", 50, "--lr", 0.5) == 2
    assert "now 0.5" in capsys.readouterr().err
    assert train(finished, "--restart", "--data", "nowhere") == 2
    assert train(finished, "--restart", "--init", finished) == 2
    assert contents(finished) == before


def test_growing_then_restarting(tmp_path):
    run = tmp_path / "run"
    for steps in (2, 4):
        assert train(run, "--steps", steps) == 0
    recipe = yaml.safe_load((run / "recipe.yaml").read_text())
    assert (recipe["steps"], recipe["schedule"]["end"]) == (4, 4)
    assert train(run, "--steps", 1, "--restart") == 0
    assert (read_summary(run)["step"], read_summary(tmp_path / "run-old1")["step"]) == (1, 4)


def test_init_gives_its_sizes_and_weights(finished, tmp_path, capsys):
    flags = [
        "train",
        "vdblr",
        "--init",
        finished,
        "--steps",
        1,
        "--lr",
        1e-12,
        "--validate-every",
        0,
        "--out",
        tmp_path,
    ]
    assert acutance(*flags, "--recipe", "mtu2") == 2
    assert "network.width is 26, but the model has 4" in capsys.readouterr().err
    assert acutance(*flags) == 0
    torch.testing.assert_close(weights(tmp_path), flat(load_model(finished)))


@pytest.mark.parametrize("recipe", ["mtu1", "mtu2", "mtu4", "mtu10", "mtu10-large"])
def test_a_published_recipe_takes_a_step(tmp_path, recipe):
    flags = [
        "--steps",
        1,
        "--batch",
        1,
        "--patch",
        16,
        "--frames",
        2,
        "--validate-every",
        0,
        "--schedule.kind",
        "cosine",
    ]
    assert acutance("train", "vdblr", "--recipe", recipe, *flags, "--out", tmp_path) == 0
    (line,) = read_log(tmp_path)
    assert (line["lr"], line["lr/motion"], line["train/skipped"]) == pytest.approx((1e-4, 1e-6, 0))


def test_the_quick_recipe_takes_one_small_video_and_a_test_set(tmp_path):
    video = save_video(tmp_path / "v.mp4", panning(16, 128, 128))
    for side in ("input", "GT"):
        save_frames(tmp_path / "pairs/v" / side, panning(3))
    flags = ["--data", video, "--test-data", tmp_path / "pairs", "--epochs", 2, "--out", tmp_path / "run"]
    assert acutance("train", "vdblr", *flags) == 0
    assert read_log(tmp_path / "run")[-1]["val/frames"] == 4
    assert read_summary(tmp_path / "run")["test"]["input"]["psnr"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--stepz", 3], "Did you mean --steps?"),
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--val-data", "nowhere"], "nowhere does not exist"),
        (["--init", "nowhere.pt"], "nowhere.pt does not exist"),
        (["--resume", "nowhere.pt"], "nowhere.pt does not exist"),
        (["--recipe", "mtu3"], "mtu4, mtu10"),
        (["--nproc", 0], "--nproc"),
        (["--device", "cuda:99"], "--device cuda:99"),
        (["--precision", "fp8"], "'bf16'"),
        (["--keep-best", "most"], "'all'"),
        (["--patch", 256], "smaller than the patch"),
    ],
)
def test_a_mistake_gets_one_message_and_makes_no_folder(tmp_path, capsys, flags, message):
    assert train(tmp_path / "run", *flags) == 2
    errors = capsys.readouterr().err
    assert errors.startswith("error: ")
    assert message in errors
    assert not (tmp_path / "run").exists()


def test_other_peoples_files_are_not_replaced(tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text("mine")
    assert train(tmp_path, "--restart") == train(tmp_path / "recipe.yaml") == 2
    assert (tmp_path / "recipe.yaml").read_text() == "mine"


@pytest.mark.slow
def test_two_runs_cannot_hold_one_folder(tmp_path):
    with RunFolder(tmp_path).locked():
        refused = python("-m", "acutance", "train", "vdblr", *TINY, "--out", tmp_path, status=2)
    assert "Another run is using" in refused.stderr


def test_print_config(capsys):
    assert acutance("train", "vdblr", "--recipe", "mtu4", "--steps", 1000, "--val_crop=64", "--print-config") == 0
    recipe = yaml.safe_load(capsys.readouterr().out)
    assert (recipe["network"]["units"], recipe["schedule"]["milestones"], recipe["val_crop"]) == (4, [769, 962], 64)


@pytest.mark.parametrize(("cores", "threads", "workers"), [(1, 2, 0), (2, 1, 0), (2, 2, sys.platform == "linux")])
def test_a_cpu_loads_in_a_process_of_its_own_if_it_has_a_second_core(monkeypatch, cores, threads, workers):
    monkeypatch.setattr(planning, "cores_of_a_process", lambda _: cores)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert planning._usual_workers(torch.device("cpu"), None) == workers
