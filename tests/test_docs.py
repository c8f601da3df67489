import re
import subprocess

import pytest
import torch
from torch.nn import functional as F

from support import ROOT, acutance, flat, panning, python, read_log, save_image


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


SCRIPT, SEVERAL_PROCESSES, PHASES, OWN_HANDLER = examples("handlers.md")


def test_the_script_gives_the_weights_of_a_bare_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    exec(SCRIPT, script := {})

    torch.manual_seed(0)
    network = torch.nn.Conv2d(3, 3, 3, padding=1)
    optimizer = torch.optim.Adam(network.parameters())
    for step, (source, target) in enumerate(script["train_loader"] * 10):
        optimizer.param_groups[0]["lr"] = 1e-3 * 0.5 ** (step // 200)
        optimizer.zero_grad()
        result = network(source)
        (F.l1_loss(result, target) + (0.1 if step >= 300 else 0) * script["edge_loss"](result, target)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
    assert torch.equal(flat(script["network"]), flat(network))
    assert len(list((tmp_path / "out/checkpoints").iterdir())) == 3


def test_the_launched_script_learns_and_does_not_repeat_itself(tmp_path):
    (tmp_path / "script.py").write_text(SEVERAL_PROCESSES)
    python("script.py", cwd=tmp_path)
    log = read_log(tmp_path / "out/launched")
    assert log[-1]["val/psnr"] > log[0]["val/psnr"] + 5
    python("script.py", cwd=tmp_path)
    assert read_log(tmp_path / "out/launched") == log


@pytest.mark.parametrize(
    "example", [PHASES, OWN_HANDLER, *examples("adding-a-system.md")], ids=["phases", "handler", "task"]
)
def test_examples_that_check_themselves(example):
    assert "\nassert " in example
    torch.manual_seed(0)
    exec(example, {})


@pytest.mark.parametrize(
    ("page", "index", "experiment", "line"),
    [
        ("training.md", 0, "vdblr", "warmup: 500\n"),
        ("training.md", 1, "restormer", "name: large patches\n"),
        ("hytip.md", 0, "hytip", "name: all\n"),
    ],
)
def test_the_example_recipes(tmp_path, capsys, page, index, experiment, line):
    (tmp_path / "r.yaml").write_text(examples(page, "yaml")[index])
    assert acutance("train", experiment, "--recipe", tmp_path / "r.yaml", "--print-config") == 0
    assert line in capsys.readouterr().out


def test_the_python_page(identity_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/vdblr-quick").mkdir(parents=True)
    identity_model.rename("runs/vdblr-quick/best.safetensors")
    save_image(tmp_path / "blurred.png", panning(1)[0])
    exec(*examples("python.md"), {})
    assert (tmp_path / "restored.png").read_bytes() == (tmp_path / "blurred.png").read_bytes()


@pytest.mark.parametrize(("status", "requeued"), [(138, "requeue 7\n"), (0, ""), (1, "")])
def test_the_job_script_requeues_only_when_its_time_is_up(status, requeued):
    slurm = f'srun() {{ return {status}; }}; scontrol() {{ echo "$@"; }}; SLURM_JOB_ID=7\n'
    done = subprocess.run(["bash", "-c", slurm + examples("clusters.md", "bash")[0]], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, requeued)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
