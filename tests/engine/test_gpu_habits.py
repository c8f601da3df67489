"""What keeps a GPU busy and exact, as far as a CPU can show it."""

from collections import Counter
from itertools import islice

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from acutance.engine import Context, TrainingLoader
from acutance.engine.batches import to_device
from acutance.networks import D2CSR, MTU, SRN, HyTIP, MSResNet, Restormer
from acutance.tasks import ImageRestoration, MultiScaleDeblurring, SuperResolution, VideoCoding, VideoDeblurring
from speed.training import clips, our_trainer
from support import TINY_CODEC, pairs, small_network, small_trainer

aten = torch.ops.aten


class Waits(TorchDispatchMode):
    """Counts the operations that would make the host wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result, options = operation(*args, **kwargs or {}), kwargs or {}
        is_copy = operation.overloadpacket is aten._to_copy and result.device != args[0].device
        if operation.overloadpacket in (aten._local_scalar_dense, aten.nonzero, aten.masked_select) or (
            is_copy and not options.get("non_blocking")
        ):
            self.counts[operation] += 1
        return result


def test_an_update_reads_only_its_loss_and_whether_its_gradients_are_finite(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # where looking costs nothing, clipping looks too
    trainer, batch = our_trainer(MTU(2, 4, 1, 1), "fp32"), clips(1, 3, 16)
    with Waits() as waits:
        trainer.run([batch])
    assert waits.counts.total() == 2 * 3


def images(scale=1):
    return [torch.rand(2, 3, 32, 32), torch.rand(2, 3, 32 * scale, 32 * scale)]


@pytest.mark.parametrize(
    "build",
    [
        lambda: (VideoDeblurring(MTU(2, 4, 1, 1)), clips(1, 2, 16)),
        lambda: (ImageRestoration(Restormer(3, 8, (1, 1, 1, 1), 0), {"l1": nn.functional.l1_loss}), images()),
        lambda: (MultiScaleDeblurring(MSResNet(4, 1)), images()),
        lambda: (MultiScaleDeblurring(SRN(4, 1)), images()),
        lambda: (SuperResolution(D2CSR(2, 4, 1, 2, 4)), images(2)),
        lambda: (VideoCoding(HyTIP(**TINY_CODEC)), torch.zeros(2, 3, 64, 64, 3, dtype=torch.uint8)),
    ],
    ids=["mtu", "restormer", "msresnet", "srn", "d2csr", "hytip"],
)
def test_no_task_waits_for_another_device_or_leaves_a_tensor_on_the_host(build, monkeypatch):
    """Tensors without data stand in for a GPU's: mixing them with the host's is an error, and so is reading one."""
    (task, batch), device, real = build(), torch.device("meta"), torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda kind, **options: real("cpu", **options))
    task.modules.to(device)
    batch = to_device(batch, device)
    with Waits() as waits:
        losses = [loss for update in task.updates(batch, Context(0, {}, {})) for loss in update.losses.values()]
    assert {term.device for terms in losses for term in terms.values()} == {device}
    assert not waits.counts


def test_tf32_is_off_in_both_passes_and_the_users_setting_comes_back():
    convolutions, network, seen = torch.backends.cudnn.conv, small_network(), []
    before = convolutions.fp32_precision
    network[2].register_forward_hook(lambda *_: seen.append(convolutions.fp32_precision))
    network[2].register_full_backward_hook(lambda *_: seen.append(convolutions.fp32_precision))
    small_trainer(network)[0].run(pairs(1))
    assert seen == ["ieee", "ieee"] and convolutions.fp32_precision == before == "tf32"


@pytest.mark.parametrize("workers", [0, 1])
def test_sending_ahead_changes_no_batch_nor_its_names_even_after_a_seek(workers):
    def drawn(**options):
        loader = TrainingLoader(torch.arange(12), 3, workers=workers, **options)
        first = [(batch.tolist(), loader.names()) for batch in islice(loader, 2)]
        loader.seek(7)
        return first + [(batch.tolist(), loader.names()) for _ in range(2) for batch in loader]

    assert drawn(device=torch.device("cpu")) == drawn()
