"""`torch.compile`, on request, and for the training runs that are long enough to repay it.

Only a network's repeated blocks are compiled. That takes a fraction of the time that the whole would, gains nearly as
much, and leaves the names of the weights alone. The choice follows from the job's size and never from a timing, so
that the same command always computes the same numbers.
"""

import math

import torch
from torch import nn

from acutance.console import say
from acutance.engine.hardware import device_of
from acutance.errors import UserError
from acutance.models.cost import count_macs
from acutance.models.network import Network, RestorationNetwork

# Blocks of one class share their code, which is compiled again for each width, precision and mode.
_MOST_VARIANTS = 64


def pays_back(network: nn.Module, pixels: float) -> bool:
    """`pixels` are those of all inputs that this process will train on."""
    if not isinstance(network, RestorationNetwork):
        return False
    least = network.compile_from.get(device_of(network).type)
    return least is not None and count_macs(network, math.ceil(pixels / 1024), 1024) >= least


def compile_blocks(network: nn.Module, *, required: bool) -> bool:
    """For inputs of any size, at their first call. Without a working compiler, it is an error only if `required`."""
    import torch._dynamo  # slow to import
    import torch._functorch.config
    import torch._inductor.config

    if problem := _compiler_problem(device_of(network)):
        if required:
            raise UserError(f"torch.compile does not work here: {problem}. Mend that, or leave out --compile.")
        say(f"Compiling would speed this up, but torch.compile does not work here: {problem}")
        return False
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, _MOST_VARIANTS)
    # A backward pass may not overwrite what it has saved, since a second optimiser's goes through the same graph.
    torch._functorch.config.donated_buffer = False
    # Backward passes run outside autocast. torch assumes otherwise, and would halve the precision of fp32 regions.
    torch._functorch.config.backward_pass_autocast = "off"
    # Our networks choose their own layouts. Choosing again fails on a 1x1 convolution of any size, on one thread.
    torch._inductor.config.layout_optimization = False
    for block in network.compiled_parts() if isinstance(network, Network) else []:
        block.compile(dynamic=True)
    return True


def _compiler_problem(device: torch.device) -> str | None:
    """A CPU needs a C++ compiler. A GPU needs Triton, which needs a C compiler and Python's headers."""
    try:
        torch.compile(lambda values: values + 1)(torch.zeros(2, device=device))
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    return None
