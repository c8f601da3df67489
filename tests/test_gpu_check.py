import json
import re

import pytest
import torch

import benchmark
import gpu_check
from checks import CheckFailed, within
from support import ROOT, python

# Or else torch tries out each instruction set in a new interpreter, and starts a pool for a handful of kernels.
QUICK_COMPILER = {"TORCHINDUCTOR_VEC_ISA_OK": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}


def test_every_check_and_the_whole_benchmark_run_on_the_cpu(tmp_path):
    words = ["--device", "cpu", "--json", tmp_path / "b.json"]
    printed = python(ROOT / "tools/gpu_check.py", *words, env=QUICK_COMPILER).stdout
    passed = re.findall(r"^ok +(.+?) \(", printed, re.MULTILINE)
    may_skip = {"the authors' reference vectors", "every system in fp16", "waits for the device"}
    assert set(passed) >= set(gpu_check.all_checks(tmp_path)) - may_skip
    assert "Nothing ran on a GPU" in printed

    figures = json.loads((tmp_path / "b.json").read_text())
    assert {"direct", "fp32"} <= set(figures["seconds_per_frame"])
    assert len(figures["costs"]) == 4
    assert all(row["work"] in printed and row["met"] is None for row in figures["rows"])
    assert all(min(result["samples"]) > 0 for results in figures["contests"].values() for result in results.values())


def test_a_failed_check_does_not_stop_the_others_and_sets_the_status(tmp_path, monkeypatch, capsys):
    checks = {"crashes": lambda *_: 1 / 0, "is off": lambda *_: within(1, {"a": 2}, "it"), "is fine": lambda *_: "yes"}
    monkeypatch.setattr(gpu_check, "all_checks", lambda reference: checks)
    monkeypatch.setattr(benchmark, "main", lambda words: None)
    with pytest.raises(SystemExit, match="1"):
        gpu_check.main(["--json", str(tmp_path / "b.json")])
    printed = capsys.readouterr().out
    assert "Failed: crashes, is off," in printed and "ok      is fine" in printed


def test_nan_is_not_within_any_limit():
    with pytest.raises(CheckFailed):
        within(1, {"fine": 0, "lost": torch.nan}, "the error")
