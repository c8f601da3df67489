"""What a first run on a GPU or a cluster would meet, staged on a CPU."""

import json
import os
import re
import socket

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn

from acutance.engine.distributed import cluster, rendezvous
from acutance.engine.distributed.launch import cores_of_a_process
from acutance.engine.hardware import choose_device
from acutance.engine.precision import autocast, without_tf32
from acutance.errors import RunFailed, UserError
from acutance.inference import tiler
from acutance.media.images.image_reader import read_image
from acutance.models import compiling
from acutance.networks import Restormer
from acutance.options.groups import Tiling
from support import (
    EXPERIMENTS,
    ROOT,
    SHARED,
    SMALL_WAVELET,
    TINY,
    acutance,
    needs_shared,
    panning,
    python,
    read_summary,
    save_frames,
    small_flags,
    tiles_for,
)


@pytest.fixture
def gpus(monkeypatch):
    def install(has_driver=True, capability=(9, 0)):
        chosen = []
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: has_driver)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"])
        monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
        return chosen

    return install


@pytest.mark.parametrize(
    ("fault", "cause"), [({"has_driver": False}, "driver"), ({"capability": (7, 0)}, "no kernels")]
)
def test_a_gpu_that_torch_cannot_use(gpus, capsys, fault, cause):
    gpus(**fault)
    assert choose_device("auto").type == "cpu"
    assert cause in capsys.readouterr().err
    with pytest.raises(UserError, match=f"{cause}.*Install a build"):
        choose_device("cuda")


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 0)])
def test_a_gpu_that_it_can_use_becomes_the_current_one(gpus, capability):
    chosen = gpus(capability=capability)
    assert (choose_device("auto").type, choose_device("cuda:1").index, chosen) == ("cuda", 1, [1])


@pytest.fixture
def srun(monkeypatch):
    step = {"STEP_NUM_TASKS": 8, "STEP_NUM_NODES": 1, "JOB_ID": 7, "STEP_NODELIST": "a", "PROCID": 0, "LOCALID": 0}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


def test_an_interactive_slurm_shell_is_alone(srun, monkeypatch):
    assert cluster.rank_info().processes == 8
    monkeypatch.setenv("SLURM_PTY_PORT", "40000")
    assert cluster.rank_info() is None
    monkeypatch.setenv("SLURM_PROCID", "3")
    assert cluster.rank_info().rank == 3


@pytest.mark.parametrize(("bound_to", "cores"), [(64, 8), (2, 2)])
def test_srun_without_cpus_per_task_shares_the_nodes(srun, monkeypatch, bound_to, cores):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "64")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(bound_to), raising=False)
    assert cores_of_a_process(None) == cores


def test_a_long_wait_names_the_missing(monkeypatch, capsys):
    monkeypatch.setattr(rendezvous, "_PATIENCE", 0.05)
    with pytest.raises(RunFailed, match=r"did not come within 0.3 s: 1, 2"):
        rendezvous._await_all(cluster.RankInfo(0, 3, 0, 3), lambda _: dist.HashStore(), 0.3)
    assert "Waiting for 2 of 3 processes to start. Their ranks: 1, 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("own", "first", "interface"),
    [("127.0.1.1", "10.1.0.5", "ib0"), ("127.0.1.1", "127.0.1.1", "eth0"), ("10.1.0.6", "10.1.0.5", None)],
)
def test_gloo_does_not_announce_loopback(tmp_path, monkeypatch, own, first, interface):
    rows = ["Iface ...", "wlan0 00000000 0 3 0 0 600 00000000", "eth0 00000000 0 3 0 0 100 00000000"]
    (tmp_path / "route").write_text("\n".join([*rows, "ib0 0000010A 0 1 0 0 0 0000FFFF"]))
    monkeypatch.setattr(socket, "gethostbyname", lambda name: first if name == "first" else own)
    assert cluster.interface_towards("first", tmp_path / "route") == interface


def test_tf32_is_off_for_products_too_and_cudnns_flags_still_work():
    torch.set_float32_matmul_precision("high")
    try:
        with without_tf32():
            assert not torch.backends.cuda.matmul.allow_tf32
            with torch.backends.cudnn.flags(enabled=True):
                pass
        assert (torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32) == ("high", True)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_compiled_backward_pass_keeps_fp32_regions(monkeypatch):
    class Exact(nn.Linear):
        def forward(self, values):
            with torch.autocast("cpu", enabled=False):
                return super().forward(values)

    def gradient(layer):
        with autocast("bf16", torch.device("cpu")):
            loss = layer(values).square().sum()
        return torch.autograd.grad(loss, exact.weight)[0]

    monkeypatch.setattr(compiling, "_compiler_problem", lambda _: None)
    compiling.compile_blocks(exact := Exact(8, 8), required=True)
    values = torch.rand(4, 8)
    torch.testing.assert_close(gradient(torch.compile(exact, backend="aot_eager")), gradient(exact))


def test_nothing_is_compiled_unasked_on_a_gpu(monkeypatch):
    monkeypatch.setattr(compiling, "device_of", lambda _: torch.device("cuda"))
    assert not compiling.pays_back(Restormer(), 1e13)


def test_no_tensor_of_a_tile_passes_32_bits_of_elements(monkeypatch):
    planner = tiler.Tiler(Restormer(blocks=(1, 1, 1, 1), refinement=0), "fp32", Tiling(memory=1000))
    monkeypatch.setattr(tiler, "device_of", lambda _: torch.device("cuda"))
    grid = tiles_for(planner, 3000, 4000)
    # The gated feed-forward layer of the last level has 2 * int(2.66 * 96) channels.
    assert 2**28 < 510 * len(grid.rows[0]) * len(grid.columns[0]) < 2**31


def pretending(*words):
    """Its operations on the device, which shows that it was used."""
    done = python(SHARED / "tools/pretend_gpu.py", *words)
    return int(re.search(r"([0-9,]+) operations ran on the device", done.stdout)[1].replace(",", ""))


needs_pretend_gpu = pytest.mark.skipif(
    not torch.__version__.startswith("2.14") or not torch.version.cuda or torch.cuda.device_count() > 0,
    reason="the pretend GPU needs a CUDA build of torch 2.14, and no real GPU",
)


@pytest.mark.slow
@needs_shared
@needs_pretend_gpu
@pytest.mark.parametrize("experiment", [*EXPERIMENTS, "gan", "wavelet"])
def test_training_on_the_pretend_gpu(tmp_path, experiment):
    more = ["--losses", "{l1: 1, gan: 0.1}", "--discriminator.width", 4] * (experiment == "gan")
    sizes = {"vdblr": TINY, "wavelet": SMALL_WAVELET}.get(experiment)
    experiment = {"gan": "image", "wavelet": "hytip"}.get(experiment, experiment)
    sizes = sizes or small_flags(experiment)
    words = ["train", experiment, *sizes, *more, "--batch", 2, "--workers", 0, "--limit-val", 1, "--out", tmp_path]
    for step in (1, 2) if more or experiment == "video" else (1,):
        assert pretending(*words, "--device", "cuda", "--precision", "auto", "--stop-at", step) > 100
        assert read_summary(tmp_path)["step"] == step


@pytest.mark.slow
@needs_shared
@needs_pretend_gpu
@pytest.mark.parametrize("check", ["clips in bf16", "every system in fp16"])
def test_every_clip_network_on_the_pretend_gpu(check):
    assert python(ROOT / "tests/engine/clips_on_a_gpu.py", SHARED / "tools/pretend_gpu.py", check).stdout.startswith(
        "ok"
    )


@pytest.mark.slow
@needs_shared
@needs_pretend_gpu
def test_two_processes_restoring_and_compressing_on_the_pretend_gpu(tmp_path):
    frames, run = save_frames(tmp_path / "frames", panning(2)), tmp_path / "run"
    words = [*TINY, "--device", "cuda", "--precision", "auto", "--batch", 2, "--workers", 0, "--limit-val", 1]
    pretending("train", "vdblr", *words, "--nproc", 2, "--stop-at", 1, "--out", run)
    assert "2 CUDA processes, in bf16" in (run / "train.log").read_text()
    assert pretending("restore", run, frames, tmp_path / "restored", "--device", "cuda:1") > 100
    assert pretending("compress", ROOT / "tests/fixtures/acv-v1/model.safetensors", frames, tmp_path / "a.acv") > 100


@pytest.mark.slow
@needs_shared
@needs_pretend_gpu
def test_small_images_go_in_batches_and_the_host_waits_only_for_results(tmp_path):
    frames = save_frames(tmp_path / "frames", panning(40, 16, 16))
    words = ["restore", "upscale-x2", frames, tmp_path / "out", "--device", "cuda", "--precision", "fp32"]
    said = python(SHARED / "tools/pretend_gpu.py", *words).stdout
    assert [int(count) for count in re.findall(r"inference/(?:tiler|stage).*, ([0-9]+)\)", said)] == [2, 2]
    assert "systems/" not in said
    assert acutance("restore", "upscale-x2", frames, tmp_path / "alone", "--precision", "fp32") == 0
    for file in (tmp_path / "alone").iterdir():
        assert np.abs(read_image(file).astype(int) - read_image(tmp_path / "out" / file.name)).max() <= 1


@pytest.mark.slow
@needs_shared
@needs_pretend_gpu
def test_an_update_of_mtu2_is_few_operations_and_no_wait(tmp_path):
    """The count depends on neither the width nor the batch."""
    words = ["train", "vdblr", "--recipe", "mtu2", "--network.width", 2, "--batch", 1, "--frames", 5, "--out", tmp_path]
    counter = ROOT / "tests/engine/count_operations.py"
    done = python(counter, SHARED / "tools/pretend_gpu.py", *words, "--data", SHARED / "data/photos")
    counts = json.loads(done.stdout.splitlines()[-1])
    assert (counts["updates"], counts["waits"]) == (5, 1) and counts["operations"] <= 5 * 450


@pytest.mark.parametrize(("available", "nproc", "cause"), [(False, 1, "no Apple GPU"), (True, 2, "for one process")])
def test_mps_is_refused_where_it_cannot_run(monkeypatch, available, nproc, cause):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: available)
    with pytest.raises(UserError, match=cause):
        choose_device("mps", nproc)


def test_mps_is_taken_only_when_asked_for_and_with_a_warning(monkeypatch, capsys):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", "2.13.0")
    assert choose_device("auto").type != "mps" and choose_device("mps").type == "mps"
    assert "never been run" in capsys.readouterr().err


@pytest.mark.parametrize("version", ["2.9.1", "2.10.0", "2.12.1"])
def test_mps_asks_for_a_torch_that_can_warp_frames(monkeypatch, version):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(UserError, match=f"needs torch 2.13 or later, and this is {version}"):
        choose_device("mps")


@pytest.mark.slow
@needs_shared
@needs_pretend_gpu
def test_the_gradient_check_passes_on_a_gpu_with_the_pooling_fault():
    done = python(ROOT / "tests/faulty_pooling.py", SHARED / "tools/pretend_gpu.py")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["ok", "ok"], done.stdout


@pytest.mark.slow
@needs_shared
@needs_pretend_gpu
def test_the_wavelet_codec_waits_only_for_its_motion_search_and_its_sparse_symbols(tmp_path):
    words = ["train", "hytip", *SMALL_WAVELET, "--batch", 1, "--limit-val", 1, "--out", tmp_path]
    done = python(ROOT / "tests/engine/count_operations.py", SHARED / "tools/pretend_gpu.py", *words)
    # To the search and back, three counts of symbols, whether the update is sound, and the log.
    assert json.loads(done.stdout.splitlines()[-1])["waits"] == 7
