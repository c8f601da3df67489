import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from acutance.weights import load_model
from support import ROOT, TINY, acutance, flat, python, read_log, train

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


def test_three_and_eight_processes_at_once_each_equal_one(alone, tmp_path):
    """A batch of 5 is uneven on 3, and leaves 3 of 8 without a share. Two clips to validate leave most idle."""

    def run(nproc):
        python(SCRIPT, *TINY, *FLAGS, "--nproc", nproc, "--out", tmp_path / str(nproc))
        assert_same_run(tmp_path / str(nproc), alone)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, (3, 8)))


def test_under_torchrun(alone, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2]
    done = python(*torchrun, SCRIPT, *TINY, *FLAGS, "--out", tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.stdout.count("Finished") == 1
    assert_same_run(tmp_path, alone)


def test_evaluate_on_three_processes_equals_one(alone, capsys):
    command = ["evaluate", alone, "builtin", "--json", "--precision", "fp32", "--device", "cpu"]
    capsys.readouterr()
    assert acutance(*command) == 0
    one, three = (
        json.loads(capsys.readouterr().out),
        json.loads(python("-m", "acutance", *command, "--nproc", 3).stdout),
    )
    assert [item["name"] for item in three["items"]] == [item["name"] for item in one["items"]]
    assert three["mean"] == pytest.approx(one["mean"], rel=1e-5)
