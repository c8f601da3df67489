"""How an update talks to other processes, and to the host."""

import warnings
from pathlib import Path

import ignite.distributed as idist
import torch
from torch import Tensor

from acutance.engine import TrainingLoader, create_trainer
from acutance.engine.distributed.spawn import spawn
from acutance.engine.hardware import local_device
from acutance.networks import MTU
from acutance.tasks import VideoDeblurring
from checks import CheckFailed, Skipped, within
from speed.training import clips, our_trainer

_BATCH, _FRAMES = 5, 3


def groups(device: torch.device, scratch: Path) -> str:
    """NCCL with one process, and with one a GPU. On a CPU, Gloo with two."""
    is_gpu = device.type == "cuda"
    backend, sizes = ("nccl", sorted({1, torch.cuda.device_count()})) if is_gpu else ("gloo", [2])
    alone, errors = _learned(device), {}
    for size in sizes:
        spawn(_learn_together, (device.type, scratch), size, backend, 120)
        for rank in range(size):
            errors[f"process {rank} of {size}"] = (torch.load(scratch / f"{rank}.pt") - alone).abs().max().item()
    return within(1e-9, errors, f"{backend} with {' and '.join(map(str, sizes))}: the weights' distance from one alone")


def waits_for_the_device(device: torch.device, scratch: Path) -> str:
    """A step reads what it logs, and its updates nothing."""
    if device.type != "cuda":
        raise Skipped("only a GPU is waited for")
    trainer = our_trainer(MTU(2, 8, 1, 2).to(device), "fp32")
    batch = {key: value.to(device) for key, value in clips(1, _FRAMES, 32).items()}
    trainer.run([batch])
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            trainer.run([batch])
        finally:
            torch.cuda.set_sync_debug_mode("default")
    places = [f"{Path(one.filename).name}:{one.lineno}" for one in caught if "synchronizing CUDA" in str(one.message)]
    if len(places) > 1:
        raise CheckFailed(f"{len(places)} waits in {_FRAMES} updates, at {', '.join(dict.fromkeys(places))}")
    return f"{len(places)} in a step of {_FRAMES} updates"


def _learn_together(device: str, scratch: Path) -> None:
    # The engine spares one process its reductions, so one is asked for here.
    total = torch.ones(1, device=local_device(device))
    torch.distributed.all_reduce(total)
    if total.item() != idist.get_world_size():
        raise CheckFailed(f"{idist.get_world_size()} ones add up to {total.item()}")
    torch.save(_learned(total.device), scratch / f"{idist.get_rank()}.pt")


def _learned(device: torch.device) -> Tensor:
    """In float64, where the order of a sum hardly shows."""
    torch.manual_seed(0)
    task = VideoDeblurring(MTU(2, 4, 1, 1).double().to(device))
    optimizers = {name: torch.optim.SGD(group, 0.1) for name, group in task.parameter_groups().items()}
    shapes = {"input": (_FRAMES + 2, 3, 16, 16), "target": (_FRAMES, 3, 16, 16), "flow": (_FRAMES, 2, 4, 4)}
    samples = [{key: torch.rand(shape) for key, shape in shapes.items()} for _ in range(2 * _BATCH)]
    create_trainer(task, optimizers).run(TrainingLoader(samples, _BATCH, workers=1, device=device))
    return torch.cat([weight.detach().flatten() for weight in task.network.parameters()]).cpu()
