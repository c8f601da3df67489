"""The layout of the authors' checkpoints."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from acutance.models.published_keys import count_matches

PREFIX = "module.Network."
_THEIR_NAMES = {
    "embed_frame": "base_conv.0",
    "embed_neighbours": "inp_prev_conv.0",
    "units": "HGs",
    "encode_full": "enc1.0",
    "encode_half": "enc2.0",
    "encode_quarter": "enc3.0",
    "blocks": "RBs",
    "first": "0",
    "second": "2",
    "after_blocks": "RB_end.0",
    "decode_half": "dec1.0",
    "decode_full": "dec2.0",
    "encode_motion": "motion_layer.0.0",
    "side_heads": "deblur_layer",
    "head": "out",
}


def their_key(key: str) -> str:
    return PREFIX + ".".join(_THEIR_NAMES.get(part, part) for part in key.split("."))


def read_config(tensors: Mapping[str, Tensor]) -> dict[str, Any] | None:
    """Every size but the search radius, which these files do not store and which was always 10."""

    def count(pattern: str) -> int:
        return count_matches(tensors, re.escape(PREFIX) + pattern)

    full_width = (their_key(key) for key in ("embed_frame.bias", "embed_neighbours.bias"))
    width = next((tensors[key].numel() for key in full_width if key in tensors), None)
    if width is None:
        return None
    return {
        "units": count(r"HGs\.(\d+)\."),
        "width": width,
        "blocks": count(r"HGs\.\d+\.RBs\.(\d+)\."),
        "side_outputs": count(r"deblur_layer\.(\d+)\.") > 0,
    }
