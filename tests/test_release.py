"""Programs that were written against release 0.1.0 keep working."""

import inspect
import re
import runpy
import shutil
import sys
from functools import reduce
from importlib import import_module

import pytest
import torch
from safetensors.torch import load_file

from acutance.models.files import step_of_model
from support import ROOT, TINY, acutance, read_summary, small_flags, untimed

RELEASE = ROOT / "tests/fixtures/release-0.1"


def run_copy(experiment, folder, monkeypatch, *words):
    script = shutil.copy(RELEASE / f"{experiment}.py", folder)
    monkeypatch.setattr(sys, "argv", [script, *map(str, words)])
    runpy.run_path(script, run_name="__main__")


def test_every_name_and_parameter_is_there():
    lost = []
    for name, *parameters in map(str.split, (RELEASE / "names.txt").read_text().splitlines()):
        module, _, path = name.partition(":")
        owner, _, attribute = path.partition(".")
        found = getattr(import_module(module), owner)
        if attribute and not hasattr(found, attribute):
            # It may be set on each instance.
            if not re.search(rf"\b{attribute}\b", "".join(map(inspect.getsource, found.__mro__[:-1]))):
                lost.append(name)
        elif parameters:
            found = reduce(getattr, filter(None, [attribute]), found)
            now = [parameter for parameter in inspect.signature(found).parameters if parameter != "self"]
            if [parameter for parameter in now if parameter in parameters] != parameters:
                lost.append(f"{name} takes {now}, and took {parameters}")
    assert not lost, "\n".join(lost)


@pytest.mark.parametrize("line", (RELEASE / "flags.txt").read_text().splitlines(), ids=lambda line: line[:16])
def test_every_flag_is_there(line, capsys):
    command, _, flags = line.partition(":")
    assert acutance(*command.split(), "--help") == 0
    assert set(flags.split()) <= set(re.findall(r"--[\w.-]+", capsys.readouterr().out))


@pytest.mark.slow
@pytest.mark.parametrize("experiment", sorted(file.stem for file in RELEASE.glob("*.py")))
def test_a_copied_experiment_learns_what_todays_does(experiment, tmp_path, monkeypatch):
    flags = [*TINY, "--edition", 1] if experiment == "vdblr" else small_flags(experiment)
    flags += ["--steps", 3, "--pictures-every", 2, "--test-data", "builtin"][: 4 + 2 * (experiment == "restormer")]
    run_copy(experiment, tmp_path, monkeypatch, *flags, "--out", tmp_path / "old", "--stop-at", 1)
    run_copy(experiment, tmp_path, monkeypatch, *flags, "--out", tmp_path / "old")
    assert acutance("train", experiment, *flags, "--out", tmp_path / "new") == 0
    assert untimed(tmp_path / "old") == untimed(tmp_path / "new")
    torch.testing.assert_close(
        *(load_file(tmp_path / run / "last.safetensors") for run in ("old", "new")), atol=0, rtol=0
    )


@pytest.mark.parametrize(
    ("experiment", "stored"), [("vdblr", "run-v1"), ("restormer", "images-v1/restormer"), ("hytip", "hytip-v1")]
)
def test_a_copied_experiment_finishes_a_run_of_the_release(experiment, stored, tmp_path, monkeypatch):
    run = shutil.copytree(ROOT / "tests/fixtures" / stored, tmp_path / "run")
    steps = read_summary(run)["steps"] + 1
    run_copy(experiment, tmp_path, monkeypatch, "--out", run, "--steps", steps)
    assert (read_summary(run)["finished"], step_of_model(run / "last.safetensors")) == (True, steps)
