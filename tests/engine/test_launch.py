import textwrap

import pytest
import torch

from acutance.engine import launch
from acutance.engine.hardware import choose_device
from acutance.errors import UserError
from support import python

PRELUDE = """
import os, time, torch, ignite.distributed as idist
from torch import nn
from torch.nn import functional as F
from acutance.engine import *
from acutance.handlers import *
from acutance.command_line import exit_status
from acutance.errors import UserError
"""


def run_script(folder, main, nproc, status=0):
    ending = (
        f"\nif __name__ == '__main__':\n    with exit_status():\n        launch(main, nproc={nproc}, device='cpu')\n"
    )
    (folder / "script.py").write_text(PRELUDE + textwrap.dedent(main) + ending)
    return python("script.py", cwd=folder, status=status)


def test_unseeded_processes_with_their_own_data_hold_one_network(tmp_path):
    main = """
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.common, self.rare = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)), nn.Linear(3, 3)

        def forward(self, x):
            return self.rare(self.common(x)) if idist.get_rank() == 1 else self.common(x)

    def main():
        network = Branching()
        trainer = create_trainer(Supervised(network, {"l1": F.l1_loss}), torch.optim.Adam(network.parameters()))
        SkipBadUpdates().attach(trainer)
        data = torch.rand(4, 2, 5, 3)
        if idist.get_rank() == 2:
            data[1] = torch.nan
        assert trainer.run(list(data)).skipped_updates == 1
        torch.save(network.state_dict(), f"{idist.get_rank()}.pt")
    """
    run_script(tmp_path, main, 3)
    first, *others = (torch.load(tmp_path / f"{rank}.pt") for rank in range(3))
    for other in others:
        torch.testing.assert_close(other, first, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        ("raise UserError('b.png is damaged')", 2, "error: b.png is damaged\n"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", 1, "process 1 ended with status -9"),
    ],
)
def test_one_failure_ends_all_and_is_the_one_shown(tmp_path, failure, status, message):
    main = f"def main():\n    if idist.get_rank() == 1:\n        {failure}\n    idist.barrier()\n    time.sleep(600)\n"
    errors = run_script(tmp_path, main, 2, status).stderr
    assert errors == message if status == 2 else message in errors


def test_an_allocation_alone_does_not_mean_srun(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    calls = []
    launch(calls.append, "ran")
    assert calls == ["ran"]


def test_too_few_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(UserError, match="Use --nproc 2"):
        choose_device("auto", 8)
