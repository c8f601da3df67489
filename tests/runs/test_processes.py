from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from acutance.weights import load_model
from support import ROOT, TINY, flat, printed_json, python, read_log, train

SCRIPT = ROOT / "experiments/vdblr.py"
FLAGS = ["--steps", 1, "--batch", 5, "--recipe", "mtu2", "--network.blocks", 1]


def assert_same_run(run, expected):
    ours, theirs = (flat(load_model(folder / "last.safetensors")) for folder in (run, expected))
    torch.testing.assert_close(ours, theirs, atol=2e-6, rtol=0)
    for line, other in zip(read_log(run), read_log(expected), strict=True):
        for key in ("train/loss", "train/gradient_norm/image", "val/psnr", "val/frames"):
            assert line.get(key, 0) == pytest.approx(other.get(key, 0), rel=1e-4)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    run = tmp_path_factory.mktemp("alone")
    assert train(run, *FLAGS) == 0
    return run


def test_three_and_eight_processes_at_once_each_equal_one(alone, tmp_path, quick_processes):
    """A batch of 5 is uneven on 3, and leaves 3 of 8 without a share. Two clips to validate leave most idle."""
    with ThreadPoolExecutor() as pool:
        script = pool.submit(python, SCRIPT, *TINY, *FLAGS, "--nproc", 3, "--out", tmp_path / "3")
        assert train(tmp_path / "8", *FLAGS, "--nproc", 8) == 0
        script.result()
    for nproc in "38":
        assert_same_run(tmp_path / nproc, alone)


def test_under_torchrun(alone, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2]
    done = python(*torchrun, SCRIPT, *TINY, *FLAGS, "--out", tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.stdout.count("Finished") == 1
    assert_same_run(tmp_path, alone)


def test_evaluate_on_three_processes_equals_one(alone, capfd):
    command = ["evaluate", alone, "builtin", "--precision", "fp32", "--device", "cpu"]
    one, three = (printed_json(capfd, *command, "--nproc", nproc) for nproc in (1, 3))
    assert [item["name"] for item in three["items"]] == [item["name"] for item in one["items"]]
    assert three["mean"] == pytest.approx(one["mean"], rel=1e-5)
