import pytest
import torch

import benchmark
import gpu_check
from checks import training, within
from support import SHARED


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in gpu_check.all_checks(SHARED) if not name.startswith("compiled")])
def test_each_check_that_needs_no_compiler_passes_on_the_cpu(name, quick_processes, monkeypatch):
    # A flow's further levels only repeat the first two, and one precision shows that the upscalers' flags are right.
    monkeypatch.setattr("acutance.models.optical_flow._WARPS", (1, 1))
    monkeypatch.setattr("acutance.systems.basicvsr.spynet._LEVELS", 2)
    if "fp16" in name:
        monkeypatch.setattr(training, "RUNS", training.SYSTEMS)
    if name.startswith("every system"):
        monkeypatch.setattr(training, "_COMMON", [*training._COMMON, "--steps", 3, "--limit-val", 1])
    assert gpu_check.passes(name, gpu_check.all_checks(SHARED / "reference")[name], torch.device("cpu"))


def test_a_failed_check_does_not_stop_the_others_and_sets_the_status(tmp_path, monkeypatch, capsys):
    checks = {"crashes": lambda *_: 1 / 0, "is off": lambda *_: within(1, {"a": 2}, "it"), "is fine": lambda *_: "yes"}
    monkeypatch.setattr(gpu_check, "all_checks", lambda reference: checks)
    monkeypatch.setattr(benchmark, "main", lambda words: None)
    with pytest.raises(SystemExit, match="1"):
        gpu_check.main(["--json", str(tmp_path / "b.json"), "--report", str(tmp_path / "report.txt")])
    printed = capsys.readouterr().out
    assert "Failed: crashes, is off," in printed and "ok      is fine" in printed
    assert (report := (tmp_path / "report.txt").read_text()).startswith("On ") and "ZeroDivisionError" in report


def test_the_quick_form_has_the_readmes_command_and_no_benchmark(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(gpu_check, "passes", lambda name, *_: made.append(name) or True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="0"):
        gpu_check.main(["--quick"])
    assert "the README's training" in made and sorted(made) == sorted(gpu_check._QUICK)
