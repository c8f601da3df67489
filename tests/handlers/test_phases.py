from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Events
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from acutance import handlers
from acutance.engine import Supervised, TrainerEvents, TrainingLoader, create_trainer
from acutance.errors import UserError
from acutance.handlers import Phase, Phases
from support import flat, pairs, small_network, small_trainer


def loader(side, batch):
    return TrainingLoader(TensorDataset(*torch.rand(2, 7, 3, side, side, generator=torch.manual_seed(side))), batch)


def staged_trainer():
    network = small_network()
    task = Supervised(network, {"l1": F.l1_loss, "mse": F.mse_loss})
    trainer = create_trainer(task, torch.optim.Adam(network.parameters(), 0.01))
    momentum = partial(torch.optim.SGD, lr=0.2, momentum=0.9)
    stages = [
        Phase("head", 3, learn=["network.2"], loss_weights={"mse": 0}),
        Phase(
            "body", 4, loader=loader(8, 3), freeze=["network.2"], optimizer=momentum, schedule=lambda done: 0.5**done
        ),
        Phase("all", 2, lr=0.05, loss_weights={"l1": 3}),
    ]
    return trainer, network, Phases(stages)


def test_phases_equal_a_bare_loop():
    trainer, network, phases = staged_trainer()
    phases.attach(trainer)
    trainer.run(loader(12, 2), max_iters=11)

    bare = small_network()
    adam, sgd = torch.optim.Adam(bare.parameters(), 0.01), torch.optim.SGD(bare.parameters(), 0.2, momentum=0.9)
    for step in range(11):
        (source := loader(8, 3) if 3 <= step < 7 else loader(12, 2)).seek(step)
        images, target = next(iter(source))
        bare[0].requires_grad_(step >= 3)
        bare[2].requires_grad_(not 3 <= step < 7)
        sgd.param_groups[0]["lr"] = 0.2 * 0.5 ** (step - 3) if step < 7 else 0.05
        bare.zero_grad()
        result = bare(images)
        ((3 if step >= 7 else 1) * F.l1_loss(result, target) + (step >= 3) * F.mse_loss(result, target)).backward()
        (adam if step < 3 else sgd).step()
    torch.testing.assert_close(flat(network), flat(bare), atol=1e-7, rtol=0)


@pytest.mark.parametrize("stop", [2, 3, 5, 7, 8])
@pytest.mark.parametrize("resume_first", [False, True])
def test_a_run_resumes_inside_a_phase_and_between_two(tmp_path, stop, resume_first):
    def run(folder, steps, **options):
        trainer, network, phases = staged_trainer()
        if resume_first:
            handlers.resume(trainer, folder, **options)
        phases.attach(trainer)
        handlers.LearningRateSchedule(lambda step: 0.9**step).attach(trainer)
        handlers.LatestCheckpoint(folder).attach(trainer)
        if not resume_first:
            handlers.resume(trainer, folder, **options)
        trainer.run(loader(12, 2), max_iters=steps)
        return flat(network)

    run(tmp_path / "stopped", stop)
    assert torch.equal(run(tmp_path / "stopped", 11, handlers=resume_first), run(tmp_path / "whole", 11))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.integers(1, 9))
def test_each_step_has_its_phase_and_the_last_goes_on(lengths, steps):
    trainer, _ = small_trainer()
    Phases([Phase(str(index), length, settings={index: 1}) for index, length in enumerate(lengths)]).attach(trainer)
    seen, started = [], []
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: seen.extend(trainer.state.settings))
    trainer.add_event_handler(TrainerEvents.PHASE_STARTED, lambda: started.append(int(trainer.state.phase)))
    trainer.run(pairs(2), max_iters=steps)
    planned = [index for index, length in enumerate(lengths) for _ in range(length)] + [len(lengths) - 1] * steps
    assert seen == planned[:steps]
    assert started == sorted(set(seen))


def test_a_frozen_layer_keeps_its_statistics_and_a_users_frozen_weight_stays_frozen():
    network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3))
    bias = network[0].bias.requires_grad_(False).clone()
    trainer, _ = small_trainer(network)
    Phases([Phase("first", 2, freeze=["network.1"]), Phase("second", 3)]).attach(trainer)
    trainer.run(pairs(5))
    assert network[1].num_batches_tracked == 3
    assert torch.equal(network[0].bias, bias)


def test_wrong_names_are_listed_before_the_first_step():
    trainer, _ = small_trainer()
    wrong = [Phase("a", 1, learn=["netwrok.0"]), Phase("b", 1, freeze=["network"], lr={"net": 1})]
    with pytest.raises(UserError, match=r"(?s)a: there is no module netwrok.0. Did you mean network.0.*nothing.*net\."):
        Phases(wrong).attach(trainer)
    Phases([Phase("c", 1, loss_weights={"l2": 1})]).attach(trainer)
    with pytest.raises(UserError, match="no loss term 'l2'"):
        trainer.run(pairs(1))
