"""Running a user's network on blank pictures, to learn its shape and to find its mistakes before any work."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from acutance.errors import UserError
from acutance.networks.importing import explain
from acutance.networks.own import OwnImageNetwork, OwnNetwork, awkward_side, declared

_MULTIPLES = (2, 4, 8, 16, 32, 64)


def settle_shape(network: OwnNetwork, channels: int | None = None) -> None:
    """Set the network's `channels`, `scale` and `window`. `channels` counts where the module declares none."""
    name = network.import_path
    if type(network.window) is not int or network.window < 1 or network.window % 2 == 0:
        raise UserError(f"{name} has a window of {network.window!r}. Make it odd, since the middle frame is restored.")
    known = declared(network.module, "channels") or channels
    with torch.no_grad(), _evaluating(network):
        failures = []
        for network.channels in (known,) if known else (3, 1):
            try:
                network.scale = _scale_on_awkward_size(network, network.multiple)
                break
            except UserError as failure:
                failures.append(UserError(f"{failure} {_remedy(network)}"))
        else:
            raise failures[0]
        if network.window == 1 and not isinstance(network, OwnImageNetwork):
            side = network.tried_side
            # Commands take a window of one frame to mean single pictures, which would lose the state.
            network.window = 1 if network(torch.zeros(1, 1, network.channels, side, side))[1] is None else 3
    if (scale := declared(network.module, "scale")) not in (None, network.scale):
        raise UserError(f"{name} declares scale = {scale}, but its result has the scale {network.scale}. Mend one.")


def try_on(network: OwnNetwork, height: int, width: int, batch: int = 1) -> Tensor:
    """The result for blank pictures, checked to be a whole number of times as large as they are."""
    window = torch.full((batch, network.window, network.channels, height, width), 0.5)
    subject = f"{network.import_path}, given pictures of shape {tuple(window[:, 0].shape)},"
    try:
        result, state = network(window, None)
        if state is not None:
            result, _ = network(window, state)
    except Exception as error:  # The user's code can raise anything.
        raise UserError(f"{subject} fails with {explain(error)}.") from error
    scale = max(1, result.shape[-1] // width) if result.ndim else 1
    if result.shape != (batch, network.channels, height * scale, width * scale):
        raise UserError(f"{subject} returns {tuple(result.shape)}.")
    return result


def count_own_macs(network: OwnNetwork, height: int, width: int) -> int:
    """`count_macs` for layers of any kind, from sizes that are large enough for a network that pads by itself."""
    from torch.utils.flop_counter import FlopCounterMode

    side, counts = -(-64 // network.multiple) * network.multiple, []
    for size in (side, 2 * side):
        window = next(network.parameters(), torch.empty(0)).new_zeros(1, network.window, network.channels, size, size)
        with torch.no_grad(), _evaluating(network), FlopCounterMode(display=False) as counter:
            network(window, None)
        counts.append(counter.get_total_flops() // 2)
    return counts[0] + (counts[1] - counts[0]) * (height * width - side**2) // (3 * side**2)


def _scale_on_awkward_size(network: OwnNetwork, multiple: int) -> int:
    height = awkward_side(multiple)
    return try_on(network, height, height + 2 * multiple).shape[-2] // height


def _remedy(network: OwnNetwork) -> str:
    for multiple in (factor * network.multiple for factor in _MULTIPLES if factor * network.multiple <= 128):
        try:
            _scale_on_awkward_size(network, multiple)
        except UserError:
            continue
        return f"It works on multiples of {multiple}: give the class the attribute `multiple = {multiple}`."
    return "It must return as many channels, at the same height and width times its scale."


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    """So that blank pictures leave no trace in running statistics."""
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training
