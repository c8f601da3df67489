import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Events
from torch import nn
from torch.nn import functional as F

from acutance import handlers
from acutance.errors import RunFailed, UserError
from support import flat, pairs, small_network, small_trainer


@pytest.mark.parametrize(
    ("limit", "clip"),
    [("max_norm", nn.utils.clip_grad_norm_), ("max_value", nn.utils.clip_grad_value_)],
)
def test_clipping_equals_torchs(limit, clip):
    trainer, network = small_trainer(optimizer=torch.optim.SGD, lr=1)
    handlers.GradientClipping(**{limit: 0.01}).attach(trainer)
    trainer.run(pairs(1))
    bare, [(source, target)] = small_network(), pairs(1)
    F.l1_loss(bare(source), target).backward()
    assert bare[2].bias.grad.abs().max() > 0.01
    clip(bare.parameters(), 0.01)
    torch.optim.SGD(bare.parameters(), 1).step()
    assert torch.equal(flat(network), flat(bare))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (handlers.milestones([2, 5], 0.25), lambda o: torch.optim.lr_scheduler.MultiStepLR(o, [2, 5], 0.25)),
        (handlers.cosine(8, 0.1), lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 8, 1e-3)),
        (handlers.warm_up(4), lambda o: torch.optim.lr_scheduler.LinearLR(o, 0.25, total_iters=3)),
    ],
)
def test_rates_equal_torchs_schedulers(ours, theirs):
    trainer, _ = small_trainer()
    handlers.LearningRateSchedule(ours).attach(trainer)
    bare = torch.optim.SGD(small_network().parameters(), 1e-2)
    scheduler, rates = theirs(bare), []

    @trainer.on(Events.ITERATION_COMPLETED)
    def compare():
        rates.append(trainer.state.optimizers["network"].param_groups[0]["lr"] / scheduler.get_last_lr()[0])
        bare.step()
        scheduler.step()

    trainer.run(pairs(8))
    assert rates == pytest.approx([1] * 8)


@given(st.integers(0, 50), st.integers(0, 200), st.floats(0, 1))
def test_a_warmed_cosine_rises_then_falls_then_holds(warmup, length, final):
    end = warmup + length
    factors = list(map(handlers.warm_up(warmup, handlers.cosine(end, final, warmup)), range(end + 3)))
    assert factors[:warmup] == sorted(factors[:warmup])
    assert factors[warmup:] == sorted(factors[warmup:], reverse=True)
    assert factors[end:] == pytest.approx([final] * 3)
    assert all(0 <= factor <= 1 for factor in factors)


def test_a_weight_of_zero_stops_learning_and_a_misspelt_term_is_refused():
    trainer, network = small_trainer()
    handlers.LossWeightSchedule("l1", lambda step: 0).attach(trainer)
    trainer.run(pairs(2))
    assert torch.equal(flat(network), flat(small_network()))
    handlers.LossWeightSchedule("L1", lambda step: 1).attach(trainer)
    with pytest.raises(UserError, match="Its terms are l1"):
        trainer.run(pairs(2))


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e6])
def test_a_bad_batch_leaves_no_trace(value):
    states = []
    for spoilt in ([], [(torch.full((2, 3, 12, 12), value), torch.full((2, 3, 12, 12), value))]):
        trainer, network = small_trainer(nn.Sequential(small_network(), nn.BatchNorm2d(3)))
        handlers.SkipBadUpdates(max_loss=100).attach(trainer)
        assert trainer.run(pairs(1) + spoilt + pairs(2)).skipped_updates == len(spoilt)
        states.append(network.state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)


def test_a_run_of_bad_gradients_fails():
    trainer, network = small_trainer()
    network[0].weight.register_hook(lambda gradient: gradient * torch.nan)
    handlers.SkipBadUpdates(patience=3).attach(trainer)
    with pytest.raises(RunFailed, match="last, at step 3: a gradient is not finite"):
        trainer.run(pairs(9))
