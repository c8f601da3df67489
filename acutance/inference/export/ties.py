"""MTU's near-tied shifts, which two runtimes may round differently although both are right.

No pixel is excused. torch takes the file's shift wherever torch's own scores call it a tie, and all must then agree.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import onnx
import torch
from torch import Tensor, nn

from acutance.inference.export.graph import of_any_shape
from acutance.networks.mtu.motion import Matching, classes_of, match_scores, shifts_from

NEAR_TIE = 2e-6
"""A score is a mean of cosines, at most 1, so this is some twenty roundings of fp32."""
CHOICES = "choices"


@dataclass
class Ties:
    """Counts of cells."""

    matched: int = 0
    followed: int = 0
    wrong: int = 0


def with_choices(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """A copy with one more output, the index of each cell's shift. None if there is no motion in it, as in one unit."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    switch = probe.graph.node[0]
    branches = [attribute.g for attribute in switch.attribute]
    choices = [[node.output[0] for node in branch.node if node.op_type == "ArgMax"] for branch in branches]
    if [len(found) for found in choices] != [1, 1]:
        return None
    for branch, (name,) in zip(branches, choices, strict=True):
        branch.output.append(of_any_shape(name, "int64"))
    switch.output.append(CHOICES)
    probe.graph.output.append(of_any_shape(CHOICES, "int64"))
    return probe


@contextmanager
def following_ties(matching: Matching, choices: Tensor, ties: Ties) -> Iterator[None]:
    """For one frame, `matching` takes each of `choices` that scores as well as its own. `ties` counts them."""

    def follow(_: nn.Module, inputs: tuple[Tensor, Tensor, int], shifts: Tensor) -> Tensor:
        scores, radius = match_scores(*inputs), inputs[2]
        own = classes_of(shifts, radius)
        ties.matched += own.numel()
        if choices.shape != own.shape or choices.max() >= scores.shape[1]:
            ties.wrong += own.numel()
            return shifts
        tied = scores.amax(1) - scores.gather(1, choices[:, None])[:, 0] <= NEAR_TIE
        ties.followed += int((tied & (choices != own)).sum())
        ties.wrong += int((~tied).sum())
        return torch.where(tied[:, None], shifts_from(choices, radius), shifts)

    with matching.register_forward_hook(follow):
        yield
