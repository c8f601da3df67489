"""What the engine and an experiment's handlers add to a step."""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import torch
from ignite.engine import Engine
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from acutance.data.loading import Data
from acutance.engine import every
from acutance.engine.precision import autocast
from acutance.experiments.restormer import train
from acutance.networks import MSResNet
from acutance.systems.restormer import RestormerRecipe
from acutance.training import main
from acutance.training.run import Run
from speed.contest import Clock, Result, contest
from speed.report import Report, Row
from speed.setting import Setting, quietly

_STEP_SECONDS, _RATE, _CLIP_NORM = 0.05, 1e-4, 1.0
# The default interval of the log, so that each turn writes one line.
_STEPS_A_TURN = 20


def overhead(setting: Setting, report: Report) -> None:
    """The difference is small beside a machine's noise, so each round has new processes and many turns."""
    batch = 1 if setting.small else round(contest({"size": partial(_fitting_batch, setting)}, 1)["size"].median)
    contenders = {"bare": partial(_bare, setting, batch), "engine": partial(_engine, setting, batch)}
    bare, engine = report.contests.setdefault("engine", {"bare": Result(), "engine": Result()}).values()
    for _ in range(setting.rounds):
        for total, part in zip((bare, engine), contest(contenders, 1 if setting.small else 8).values(), strict=True):
            total.samples, total.gigabytes = total.samples + part.samples, part.gigabytes
    work = f"time that the engine and its handlers add to a step of {1000 * bare.median:.0f} ms"
    report.rows.append(Row(work, "a bare loop", 100 * (engine.over(bare) - 1), "%", at_most=3))


class _Pairs(TensorDataset):
    def draw(self, index: int, rng: object) -> tuple[torch.Tensor, ...]:
        """As every experiment's dataset has."""
        return self[index]


def _pairs(setting: Setting, batch: int) -> _Pairs:
    side = 128 if setting.is_gpu else 32
    return _Pairs(*torch.rand(2, _STEPS_A_TURN * batch, 3, side, side))


def _network(setting: Setting) -> MSResNet:
    torch.manual_seed(0)
    return MSResNet(4 if setting.small else 128 if setting.is_gpu else 32, 4, pixel_range=1).to(setting.device)


def _bare_steps(setting: Setting, batch: int) -> Iterator[float]:
    torch.backends.cudnn.benchmark = True
    network, loader = _network(setting), DataLoader(_pairs(setting, batch), batch, shuffle=True)
    optimizer = torch.optim.Adam(network.parameters(), _RATE, fused=True)
    while True:
        for source, target in loader:
            with autocast(setting.precision, setting.device):
                loss = F.l1_loss(network(source.to(setting.device)), target.to(setting.device))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), _CLIP_NORM)
            if math.isfinite(value := loss.item()):
                optimizer.step()
            yield value


def _fitting_batch(setting: Setting, clock: Clock) -> None:
    batch = 4
    while True:
        for _ in range(2):
            times = [time.perf_counter() for _ in islice(_bare_steps(setting, batch), 15)]
            batch = max(1, round(batch * _STEP_SECONDS / ((times[-1] - times[-11]) / 10)))
        clock.report(batch)


def _bare(setting: Setting, batch: int, clock: Clock) -> None:
    for step, _ in enumerate(_bare_steps(setting, batch), 1):
        if step % _STEPS_A_TURN == 0:
            clock.lap(_STEPS_A_TURN)


def _engine(setting: Setting, batch: int, clock: Clock) -> None:
    class Timed(Run[RestormerRecipe]):
        """An experiment's own handlers, around the bare loop's network."""

        def build_network(self, kind: Any = None, **arguments: Any) -> Any:
            return _network(setting)

        def fit(self, trainer: Engine) -> None:
            trainer.add_event_handler(every(_STEPS_A_TURN), lambda: clock.lap(_STEPS_A_TURN))
            super().fit(trainer)

    words = ["--recipe", "colour-25", "--phases", "none", "--mixup.probability", 0, "--optimizer", "adam"]
    words += [
        "--weight-decay",
        0,
        "--lr",
        _RATE,
        "--steps",
        10**6,
        "--batch",
        batch,
        "--clip-norm",
        _CLIP_NORM,
        "--workers",
        0,
    ]
    words += ["--out", setting.scratch / "engine", "--restart", *setting.flags, "--no-compile"]
    with quietly():
        main(RestormerRecipe, lambda *_: Data(_pairs(setting, batch)), train, [*map(str, words)], run_kind=Timed)
