"""A restoration network as one ONNX file, which takes its name only once it agrees with torch."""

from dataclasses import dataclass
from pathlib import Path

import torch

from acutance.errors import RunFailed, UserError
from acutance.files import atomic_write
from acutance.inference.export.check import Agreement, Mismatch, check, gist
from acutance.inference.export.graph import assemble
from acutance.inference.export.ports import Ports, flat_state, ports_of
from acutance.inference.export.samples import SMALLEST, Size, checked_sizes, panning_windows, recorded_size
from acutance.inference.export.tracing import Recording, record
from acutance.models.network import RestorationNetwork, State

ONNX_FORMAT, ONNX_VERSION = "acutance-onnx", 1


@dataclass(frozen=True)
class Export:
    ports: Ports
    agreement: Agreement
    fixed_at: list[str]
    """The lines of the network's code at which a size or a tensor became a constant."""

    @property
    def takes_one_pixel(self) -> bool:
        return SMALLEST in self.agreement.sizes


def export_onnx(network: RestorationNetwork, path: Path) -> Export:
    """`network` is in fp32 on the CPU, and is left in evaluation mode."""
    network.eval()
    with atomic_write(path) as partial:
        # A folder that cannot be written to should not cost an export.
        partial.touch()
        try:
            ports, recordings = _record(network)
            content = assemble([each.model for each in recordings], ports, _metadata(network)).SerializeToString()
        # A user's network and torch's exporters can raise anything.
        except Exception as error:
            name = network.architecture
            raise UserError(f"{name} cannot be exported: {gist(error)}. See what exports in docs/export.md.") from error
        partial.write_bytes(content)
        fixed_at = sorted(set().union(*(each.fixed_at for each in recordings)))
        sizes = [SMALLEST] * _takes_one_pixel(network) + checked_sizes(network)
        try:
            return Export(ports, check(network, partial, ports, sizes), fixed_at)
        except Mismatch as error:
            hint = f" A size or a tensor became a constant at {', '.join(fixed_at)}." if fixed_at else ""
            raise RunFailed(f"{path} was not written, since it failed its check: {error}.{hint}") from error


def _record(network: RestorationNetwork) -> tuple[Ports, list[Recording]]:
    size = recorded_size(network)
    states = _states(network, size)
    elsewhere = [state for other in checked_sizes(network) for state in _states(network, other)]
    ports = ports_of(network, [*states, *elsewhere])
    (window,) = panning_windows(network, size, 1)
    images = {ports.images: window if ports.takes_window else window[:, 0]}
    recordings = [record(network, ports, images)]
    if ports.state:
        # Copies, since an exporter takes one tensor that is passed twice for one input.
        state = {port: part.contiguous().clone() for port, part in zip(ports.state, states[-1], strict=True)}
        recordings.append(record(network, ports, images | state))
    return ports, recordings


@torch.no_grad()
def _states(network: RestorationNetwork, size: Size) -> list[State]:
    """After a first frame and, if that leaves any, after a second."""
    states, state = [], None
    for window in panning_windows(network, size, 2):
        frame, state = network.restore(window, state)
        if not frame.isfinite().all():
            raise ValueError("its result in torch is not finite, as after a training that diverged")
        states.append(flat_state(state))
        if not states[-1]:
            break
    return states


@torch.no_grad()
def _takes_one_pixel(network: RestorationNetwork) -> bool:
    """Some layers, such as a reflecting convolution, need more."""
    try:
        # `restore` tries again on a larger image, which a graph cannot do.
        network.restore_padded(panning_windows(network, SMALLEST, 1)[0])
    except Exception:
        return False
    return True


def _metadata(network: RestorationNetwork) -> dict[str, str]:
    return {
        "format": ONNX_FORMAT,
        "version": str(ONNX_VERSION),
        "architecture": network.architecture,
        **{key: str(getattr(network, key)) for key in ("window", "scale", "channels")},
    }
