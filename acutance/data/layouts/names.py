"""What the words in a dataset's paths say: the split, the side of a pair, and the scale."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
SHARP = ("gt", "sharp", "target", "hq", "hr")
DEGRADED = ("blur_gamma", "blur", "blurred", "blurry", "input", "lq", "lr")

_SPLIT_PREFIX = rf"(?:({'|'.join(SPLITS)})_)?"
_SIDE = re.compile(rf"{_SPLIT_PREFIX}({'|'.join(SHARP + DEGRADED)})()")
# Such as `DIV2K_train_LR_bicubic`, `LRbicx2` and `GTmod12`. REDS's `train_sharp_bicubic` is no sharp side.
_SCALED_SIDE = re.compile(
    rf"(?:[a-z]+2k_)?{_SPLIT_PREFIX}(hr|gt|lr|lq)(?:_?bic(?:ubic)?|_unknown|mod[0-9]+)?(?:_?x([2348]))?"
)
_SCALE_IN_STEM = re.compile(r"(.+?)[_-]?x([2348])", re.IGNORECASE)
_SIDE_IN_STEM = re.compile(r"(.+)_(hr|lr)([2348])?", re.IGNORECASE)


class Place(NamedTuple):
    split: str
    side: str | None
    name: str
    """The rest of the path, which both sides of a pair share."""
    scale: int | None = None
    """How many times smaller the path says that these images are."""


def classify(parts: Sequence[str]) -> Place:
    split, side, scale, rest = "all", None, None, []
    for part in parts:
        if part.lower() in SPLITS:
            split = SPLITS[part.lower()]
        elif match := _SIDE.fullmatch(part.lower()) or _SCALED_SIDE.fullmatch(part.lower()):
            split, side, scale = SPLITS.get(match[1], split), match[2], int(match[3]) if match[3] else None
        elif side in DEGRADED and re.fullmatch(r"[xX][2348]", part):
            scale = int(part[1])
        else:
            rest.append(same_spelling(part))
    return Place(split, side, "/".join(rest), scale)


def without_scale(stem: str) -> tuple[str, int | None]:
    """`babyx2` is `baby` at scale 2."""
    match = _SCALE_IN_STEM.fullmatch(stem)
    return (match[1], int(match[2])) if match else (stem, None)


def side_in_stem(stem: str) -> Place | None:
    """RealSR keeps `Canon_001_HR` and `Canon_001_LR4` in one folder."""
    match = _SIDE_IN_STEM.fullmatch(same_spelling(stem))
    return Place("all", match[2].lower(), match[1], int(match[3]) if match[3] else None) if match else None


def is_numbered(names: Sequence[str]) -> bool:
    return len({re.sub(r"[0-9]+", "0", name) for name in names}) == 1


def same_spelling(name: str) -> str:
    """macOS stores an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)
