import weakref
from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from acutance.engine import Context, Update, create_trainer
from acutance.engine.batches import split
from acutance.networks import MTU
from acutance.tasks import VideoDeblurring
from support import flat


class Recurrent:
    """An update a time step, each of which starts from the state and the weights that the one before left."""

    def __init__(self, length=lambda batch: 3):
        torch.manual_seed(0)
        self.modules, self._length = nn.ModuleDict({"network": nn.Linear(4, 2).double()}), length

    def parameter_groups(self):
        return {"network": self.modules.parameters()}

    def updates(self, batch, context):
        state = torch.zeros_like(batch[:, 0])
        for time in range(self._length(batch)):
            result = self.modules["network"](torch.cat((batch[:, time], state), 1))
            state = result.detach()
            yield Update({"network": {"mse": F.mse_loss(result, batch[:, time].flip(1))}})


@given(samples=st.integers(1, 9), parts=st.integers(1, 12))
def test_recurrent_updates_equal_a_bare_loop_on_the_whole_batch(samples, parts):
    batch = torch.rand(samples, 3, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(samples))
    task, bare, losses = Recurrent(), Recurrent(), []
    trainer = create_trainer(task, torch.optim.SGD(task.modules.parameters(), 0.5), accumulate=parts)
    logged = trainer.run([batch]).output["loss"]

    optimizer = torch.optim.SGD(bare.modules.parameters(), 0.5)
    for update in bare.updates(batch, None):
        optimizer.zero_grad()
        losses.append(update.losses["network"]["mse"])
        losses[-1].backward()
        optimizer.step()
    torch.testing.assert_close(flat(task.modules), flat(bare.modules), atol=1e-12, rtol=0)
    assert logged == pytest.approx(torch.stack(losses).mean().item())


def test_vdblr_in_parts_equals_the_whole_batch():
    """In float64, since choosing a motion and Adam's first steps both magnify fp32's rounding."""
    torch.manual_seed(0)
    frames = torch.rand(2, 8, 4, 3, 16, 16, dtype=torch.float64)
    batch = {"input": frames[0], "target": frames[1], "flow": 4 * torch.randn(8, 4, 2, 4, 4)}
    network, moved = MTU(2, 4, 1, 1).double(), []
    for parts in (1, 4):
        task = VideoDeblurring(deepcopy(network))
        optimizers = {name: torch.optim.Adam(group, 1e-3) for name, group in task.parameter_groups().items()}
        assert create_trainer(task, optimizers, accumulate=parts).run([batch]).updates == 4
        moved.append(flat(task.modules) - flat(network))
    assert moved[0].abs().max() > 1e-3
    torch.testing.assert_close(*moved, atol=1e-10, rtol=0)


def test_parts_that_fall_out_of_step_are_an_error():
    task = Recurrent(length=len)
    trainer = create_trainer(task, torch.optim.SGD(task.modules.parameters(), 0.5), accumulate=2)
    with pytest.raises(ValueError, match="same updates"):
        trainer.run([torch.rand(3, 3, 2).double()])


def test_names_are_cut_with_their_samples_and_the_rest_is_repeated():
    first, second = split({"pair": (torch.arange(3), torch.tensor(7)), "names": ["a", "b", "c"], "scale": 2}, 2)
    assert (first["pair"][0].tolist(), first["names"]) == ([0], ["a"])
    assert (second["pair"][0].tolist(), second["pair"][1], second["names"], second["scale"]) == (
        [1, 2],
        7,
        ["b", "c"],
        2,
    )


def test_vdblr_holds_no_graph_while_another_part_is_computed():
    """With two optimisers, the last backward pass frees only its own share of the graph."""
    batch = {"input": torch.rand(1, 4, 3, 16, 16), "target": torch.rand(1, 2, 3, 16, 16)}
    updates = VideoDeblurring(MTU(2, 4, 1, 1), motion_loss=False).updates(batch, Context(0, {}, {}))
    loss = weakref.ref(next(updates).losses["image"]["image"])
    assert loss() is None
