"""What a predicted frame costs to encode and to decode."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from acutance.networks.hytip.network import MULTIPLE, HyTIP, Reference


@torch.no_grad()
def macs_per_pixel(codec: HyTIP) -> dict[str, int]:
    """Multiply-accumulates of convolutions and matrix products, the scale models' included. Encoding also decodes."""
    frame = next(codec.parameters()).new_zeros(1, 3, MULTIPLE, MULTIPLE)
    reference, quality = Reference.after_intra(frame), frame.new_zeros(1)
    source: object = frame
    macs = {}
    for side in ("encode", "decode"):
        with FlopCounterMode(display=False) as counter:
            parts = codec(source, reference, quality).parts
            for part in parts:
                part.bits()
        source, macs[side] = [part.symbols for part in parts], counter.get_total_flops() // (2 * MULTIPLE**2)
    return macs


def describe_macs(codec: HyTIP) -> str:
    encode, decode = (macs / 1e3 for macs in macs_per_pixel(codec).values())
    return f"{encode:,.1f} kMAC a pixel to encode a predicted frame, and {decode:,.1f} to decode"
