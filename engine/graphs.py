"""CUDA graphs for a module that is called once an update, on one tensor. They have never run on a GPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

T = TypeVar("T")

_WARM_UP_CALLS = 3


class Graphed:
    """Stands in for the module. Its forward pass is one launch, and so is each backward pass.

    torch's `make_graphed_callables` frees what the forward pass saved, and so allows one backward pass, where two
    optimisers need two. A pair of graphs is recorded for each shape, precision and set of learning weights. The
    module may draw no random numbers, and its weights must be changed in place.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._recordings: dict[object, _Recording] = {}

    def __call__(self, features: Tensor) -> Tensor:
        weights = {name: weight for name, weight in self._module.named_parameters() if weight.requires_grad}
        if not (can_record(features.device) and torch.is_grad_enabled() and weights):
            return self._module(features)  # type: ignore[no-any-return]
        kind = features.device.type
        precision = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        key = (features.shape, features.dtype, precision, *(weight.data_ptr() for weight in weights.values()))
        if key not in self._recordings:
            self._recordings[key] = _Recording(self._module, features, weights, precision)
        return _Replay.apply(self._recordings[key], features, *weights.values())  # type: ignore[no-any-return]


def can_record(device: torch.device) -> bool:
    return device.type == "cuda"


def warm_up(work: Callable[[], object]) -> None:
    """Libraries choose their kernels and take their scratch space at a first call, which cannot be recorded."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(_WARM_UP_CALLS):
            work()
    torch.cuda.synchronize()


def record(work: Callable[[], T]) -> tuple[T, Callable[[], None]]:
    """What `work` returns, and a call that does it again: on the same tensors, and into the same ones."""
    graph = torch.cuda.CUDAGraph()
    # The loader's thread may pin memory meanwhile.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = work()
    return result, graph.replay


class _Recording:
    def __init__(
        self, module: nn.Module, features: Tensor, weights: Mapping[str, Tensor], precision: torch.dtype | None
    ) -> None:
        self.features = features.detach().clone().requires_grad_()
        # Leaves of their own, since the weights' are tied to the stream on which they were first used.
        leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
        latest: list[Tensor] = []

        def forwards() -> Tensor:
            # A cast that autocast had cached would be missing from the graph.
            with torch.autocast(features.device.type, precision, precision is not None, cache_enabled=False):
                latest[:] = [torch.func.functional_call(module, leaves, self.features)]
            return latest[0].detach()

        def backwards(gradient: Tensor) -> Sequence[Tensor]:
            with torch.autocast(features.device.type, enabled=False):
                return torch.autograd.grad(latest, [self.features, *leaves.values()], gradient, retain_graph=True)

        warm_up(lambda: backwards(torch.zeros_like(forwards())))
        latest.clear()
        self.result, self.forwards = record(forwards)
        self.result_gradient = torch.zeros_like(self.result)
        self.gradients, self.backwards = record(lambda: backwards(self.result_gradient))


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, features: Tensor, *weights: Tensor) -> Tensor:
        context.recording = recording
        recording.features.data.copy_(features)
        recording.forwards()
        return recording.result.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """The next replay overwrites these gradients. The engine has copied them by then."""
        recording: _Recording = context.recording
        recording.result_gradient.copy_(gradient)
        recording.backwards()
        return None, *(gradient.detach() for gradient in recording.gradients)
