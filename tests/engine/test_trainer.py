import pytest
import torch
from torch import nn
from torch.nn import functional as F

from acutance.engine import Supervised, TrainerEvents, Update, create_evaluator, create_trainer
from acutance.engine.optimizers import SOAP
from support import flat, pairs, small_network, small_trainer


class TwoInTurn:
    """A second network learns from the first one's output after the first has stepped."""

    def __init__(self):
        self.modules = nn.ModuleDict({"first": small_network(1), "second": small_network(2)})

    def parameter_groups(self):
        return {name: module.parameters() for name, module in self.modules.items()}

    def updates(self, batch, context):
        source, target = batch
        yield Update({"first": {"guess": F.mse_loss(self.modules.first(source), target)}})
        with torch.no_grad():
            guess = self.modules.first(source)
        yield Update({"second": {"blend": F.mse_loss(self.modules.second(guess), target)}}, {"mean": guess.mean()})


@pytest.mark.slow
def test_updates_in_turn_equal_a_bare_loop():
    task, bare = TwoInTurn(), TwoInTurn().modules
    optimizers = {name: torch.optim.SGD(group, 0.1) for name, group in task.parameter_groups().items()}
    state = create_trainer(task, optimizers).run(pairs(3))
    for source, target in pairs(3):
        for name in ("first", "second"):
            bare.zero_grad()
            F.mse_loss(bare[name](source if name == "first" else bare.first(source).detach()), target).backward()
            torch.optim.SGD(bare[name].parameters(), 0.1).step()
    assert torch.equal(flat(task.modules), flat(bare))
    assert set(state.output) == {"loss", "loss/guess", "loss/blend", "mean"}
    assert state.updates == 6


def test_every_group_needs_an_optimiser():
    task = TwoInTurn()
    with pytest.raises(ValueError, match="second"):
        create_trainer(task, torch.optim.SGD(task.modules.parameters(), 0.1))


def test_frozen_and_unused_weights_are_left_alone_until_they_learn():
    network = small_network()
    network[0].spare = nn.Parameter(torch.ones(2))
    network[2].requires_grad_(False)
    trainer, _ = small_trainer(network, torch.optim.AdamW)
    frozen = flat(network[2])
    trainer.run(pairs(2))
    assert torch.equal(flat(network[2]), frozen)
    network[2].requires_grad_(True)
    trainer.run(pairs(2))
    assert not torch.equal(flat(network[2]), frozen)
    assert network[0].spare.tolist() == [1, 1]


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_half_precision_is_used_and_handlers_see_unscaled_gradients(precision, dtype):
    norms, formats = [], []
    for name in ("fp32", precision):
        trainer, network = small_trainer(precision=name)
        network.register_forward_hook(lambda module, inputs, output: formats.append(output.dtype))

        @trainer.on(TrainerEvents.GRADIENTS_READY)
        def note(engine):
            norms.append(torch.nn.utils.get_total_norm(engine.state.update.gradients["network"]).item())

        trainer.run(pairs(1))
    assert formats == [torch.float32, dtype]
    assert norms[1] == pytest.approx(norms[0], rel=0.03)


def test_an_fp16_overflow_skips_the_update_and_lowers_the_scale():
    trainer, network = small_trainer(precision="fp16")
    trainer.state.loss_scale.scale, before = 2.0**40, flat(network)
    trainer.run(pairs(1))
    assert torch.equal(flat(network), before)
    assert (trainer.state.loss_scale.scale, trainer.state.skipped_updates) == (2.0**39, 1)
    trainer.run(pairs(40))
    assert not torch.equal(flat(network), before)
    assert flat(network).isfinite().all()


def test_a_seed_makes_noise_a_function_of_the_step():
    results = []
    for other_draws in (1, 5):
        trainer, network = small_trainer(nn.Sequential(small_network(), nn.Dropout()), seed=3)
        torch.rand(other_draws)
        trainer.run(pairs(2))
        results.append(flat(network))
    assert torch.equal(*results)


def test_the_evaluator_carries_state_and_restores_modes():
    class Counting(Supervised):
        def predict(self, batch, state):
            seen.append((state, self.modules.network.training, torch.is_grad_enabled()))
            return super().predict(batch, None)[0], (state or 0) + 1

    seen, network = [], small_network()
    network[0].eval()
    evaluator = create_evaluator(Counting(network, {"l1": F.l1_loss}))
    for count in (2, 0, 3):
        evaluator.run(iter(pairs(count)))
    assert seen == [(state, False, False) for state in (None, 1, None, 1, 2)]
    assert (network.training, network[0].training) == (True, False)


def test_soap_starts_as_adam_then_moves_alike_in_strong_and_weak_directions():
    torch.manual_seed(0)
    mixing = torch.logspace(0, -1.5, 6)[:, None] * torch.linalg.qr(torch.randn(6, 6))[0]
    gradients = torch.randn(1500, 4, 6) @ mixing

    def moves(make):
        weight, taken = nn.Parameter(torch.zeros(4, 6)), []
        optimizer = make([weight], lr=1, betas=(0.5, 0.99))
        for gradient in gradients:
            weight.data, weight.grad = torch.zeros(4, 6), gradient
            optimizer.step()
            taken.append(weight.detach())
        return torch.stack(taken)

    soap, adam = moves(SOAP), moves(torch.optim.Adam)
    torch.testing.assert_close(soap[:80], adam[:80])
    assert torch.linalg.cond(soap[-300:].flatten(0, 1)) < 1.5
    assert torch.linalg.cond(adam[-300:].flatten(0, 1)) > 10


def test_factored_soap_whitens_the_channels_and_taps_of_a_wide_convolution():
    torch.manual_seed(0)
    channels, taps = (torch.logspace(0, -1, n)[:, None] * torch.linalg.qr(torch.randn(n, n))[0] for n in (24, 9))
    weight, taken = nn.Parameter(torch.zeros(8, 24, 3, 3)), []
    optimizer = SOAP([weight], lr=1, betas=(0.5, 0.99), factored=True)
    for gradient in channels.T @ torch.randn(600, 8, 24, 9) @ taps:
        weight.data, weight.grad = torch.zeros(8, 24, 3, 3), gradient.view(8, 24, 3, 3)
        optimizer.step()
        taken.append(weight.detach().flatten(2))

    def unevenness(moves):
        return [torch.linalg.cond(torch.stack(moves).movedim(axis, -1).flatten(0, 2)) for axis in (2, 3)]

    assert min(unevenness(taken[:80])) > 5, "it is Adam until the first renewal"
    assert max(unevenness(taken[-200:])) < 1.5
    assert max(value.numel() for value in optimizer.state[weight].values() if torch.is_tensor(value)) == weight.numel()
