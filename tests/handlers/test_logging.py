import io
import resource
import sys

import numpy as np
import pytest
import torch
from ignite.engine import Events
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from acutance import handlers
from acutance.console import Progress, say
from acutance.engine import create_writer
from support import pairs, read_log, small_trainer


def test_scalars_are_means_since_the_last_line_in_both_places(tmp_path):
    (trainer, _), losses = small_trainer(), []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: losses.append(trainer.state.output["loss"]))
    with create_writer(tmp_path / "board") as writer:
        handlers.ScalarLogger(writer, tmp_path / "log.jsonl").attach(trainer, Events.ITERATION_COMPLETED(every=3))
        trainer.run(pairs(2), max_epochs=2)
    log, expected = read_log(tmp_path), [np.mean(losses[:3]), losses[3]]
    assert [(line["step"], line["epoch"], line["lr"]) for line in log] == [(3, 2, 0.01), (4, 2, 0.01)]
    assert [line["train/loss"] for line in log] == pytest.approx(expected)
    assert 0 < log[0]["time/data"] < log[0]["time/step"]
    board = EventAccumulator(str(tmp_path / "board")).Reload()
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx(expected)


def test_lines_after_the_checkpoint_are_not_logged_twice(tmp_path):
    def run(crash):
        trainer, _ = small_trainer()
        handlers.ScalarLogger(path=tmp_path / "log.jsonl").attach(trainer)
        handlers.LatestCheckpoint(tmp_path).attach(trainer, Events.ITERATION_COMPLETED(every=2))
        trainer.add_event_handler(Events.ITERATION_STARTED(once=4), lambda: 1 / (not crash))
        handlers.resume(trainer, tmp_path)
        trainer.run(pairs(5))

    with pytest.raises(ZeroDivisionError):
        run(crash=True)
    run(crash=False)
    assert [line["step"] for line in read_log(tmp_path)] == [1, 2, 3, 4, 5]


def test_images_are_clamped_enlarged_and_pruned(tmp_path):
    trainer, _ = small_trainer(nn.Sequential(nn.Conv2d(1, 4, 1), nn.PixelShuffle(2)))
    (tmp_path / "mine.png").touch()
    with create_writer(tmp_path / "board") as writer:
        handlers.ImageLogger(writer, tmp_path, keep=2).attach(trainer, Events.ITERATION_COMPLETED)
        trainer.run([(torch.full((1, 1, 8, 8), -0.1), torch.full((1, 1, 16, 16), 1.1))] * 3)
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        "mine.png",
        "train-0000002.png",
        "train-0000003.png",
    ]
    sheet = np.asarray(Image.open(tmp_path / "train-0000003.png"))
    assert (sheet[-100:, :128] == 0).all()
    assert (sheet[-100:, -128:] == 255).all()
    assert len(EventAccumulator(str(tmp_path / "board")).Reload().Images("train/pictures")) == 3


def test_batches_that_are_not_images_log_none(tmp_path):
    trainer, _ = small_trainer(nn.Linear(3, 3))
    handlers.ImageLogger(folder=tmp_path).attach(trainer)
    trainer.run([(torch.rand(2, 3), torch.rand(2, 3))])
    assert not list(tmp_path.iterdir())


def test_the_bar_spans_the_whole_run_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    trainer, _ = small_trainer()
    handlers.ProgressBar().attach(trainer)
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=5), lambda: say("which redraws the bar"))
    trainer.run(pairs(3), max_epochs=2)
    assert all(part in sys.stderr.getvalue() for part in ("5/6", "loss 0.", "step/s"))


def test_the_bar_shows_the_running_gain_where_a_task_logs_one(monkeypatch):
    notes, gains = [], iter([0.0, 1.0, float("nan"), 2.0])
    monkeypatch.setattr(Progress, "advance", lambda self, note: notes.append(note))
    trainer, _ = small_trainer()
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: trainer.state.output.update(gain=next(gains)))
    handlers.ProgressBar().attach(trainer)
    trainer.run(pairs(4))
    assert notes == ["gain +0.00 dB", "gain +0.50 dB", "gain +0.50 dB", "gain +1.00 dB"]


def test_plain_lines_elsewhere(capsys):
    Progress("training", 10, "step", seconds=0).advance(note="loss 1")
    say("a\x1b[2Jb.png")
    progress, name = capsys.readouterr().err.splitlines()
    assert progress.startswith("training 1/10")
    assert progress.endswith("left, loss 1")
    assert name == "a\\x1b[2Jb.png"


def test_a_writer_that_is_closed_on_a_full_disk_lets_go_of_its_file(tmp_path):
    """Or else a resume in the same process would keep the lost steps, and more of them would be written later."""
    lost = create_writer(tmp_path)
    lost.add_scalar("loss", 1, 1)
    sizes, usual = lost.sizes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    lost.add_scalar("loss", 2, 2)
    resource.setrlimit(resource.RLIMIT_FSIZE, (sum(sizes.values()) + 10, usual[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            lost.close()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    with create_writer(tmp_path, 1) as resumed:
        resumed.rewind(sizes)
        lost.flush()
        del lost
        assert sizes.items() < resumed.sizes().items()
