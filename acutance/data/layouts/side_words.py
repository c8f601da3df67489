"""The many words that the field's datasets have for a side. Unlike those in `names`, they also mean other things."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from acutance.data.layouts.names import SHARP, SPLITS, Place, same_spelling

# Each stands for the side on its left, as `names` spells it.
_WORDS = {
    "hr": "hr",
    "sharp": "sharp",
    "gt": "gts?|ground_?truths?|targets?|hq|clean|clear|high|normal|labels?|ref|references?|originals?|mean"
    "|no_?rain|(?:rain|noise|haze|shadow)_?free",
    "lr": "lr",
    "blur_gamma": "blur_gamma",
    "blur": "blur|blurred|blurry",
    "input": "inputs?|lq|low(?:_?light)?|noisy|noised?|rainy?|hazy|haze|snowy?|degraded|corrupted|source|real|data",
}
_SIDE = re.compile("(?<![a-z])(?:{})(?![a-z])".format("|".join(f"(?P<{s}>{words})" for s, words in _WORDS.items())))
_SPLITS = SPLITS | {"testing": "test", "eval": "test", "our485": "train", "eval15": "test"}
_CROPS = {"sub", "crops", "patches"}
_FILLER = {"", "image", "images", "img", "imgs", "png", "frames", "bicubic", "unknown", "with"}
_VIEWS = {"c", "l", "r"}


class Reading(NamedTuple):
    place: Place
    word: str
    """That named the side, as the dataset spells it."""
    is_cropped: bool
    """Such as BasicSR's sub-images."""
    view: str | None
    """Of DPDD's three: combined, left or right."""


def read_folders(parts: Sequence[str]) -> Reading:
    """The deepest folder that names a side decides it."""
    split, side, word, scale, is_cropped, view, rest = "all", None, "", None, False, None, []
    for part in parts:
        found, spelled, others = read_stem(part)
        side, word = (found, spelled) if found else (side, word)
        if found == "sharp" and "bicubic" in others:
            side = "lr"  # REDS's small frames
        kept, tokens = [], others.split("_")
        for token in tokens:
            if token in _SPLITS:
                split = _SPLITS[token]
            elif side and re.fullmatch(r"x[2348]", token):
                scale = int(token[1])
            elif token in _CROPS:
                is_cropped = True
            elif token in _VIEWS and (found or tokens[0] in _SPLITS):
                view = token
            elif token not in _FILLER:
                kept.append(token)
        rest += ["_".join(kept)] * bool(kept)
    # The rain sets call their inputs x2, and have one size.
    scale = None if side in SHARP or word.startswith("rain") else scale
    return Reading(Place(split, side, "/".join(rest), scale), word, is_cropped, view)


def read_stem(stem: str) -> tuple[str | None, str, str]:
    """The side that a name tells, its word for it, and the rest. `GT_SRGB_010` and `NOISY_SRGB_010` have one rest."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_. ]+", "_", same_spelling(stem)).lower()
    # In `rain_gt`, the first word is the task.
    matches = sorted(_SIDE.finditer(text), key=lambda match: match.lastgroup not in SHARP)
    if not matches:
        return None, "", text
    return matches[0].lastgroup, matches[0][0], "_".join(filter(None, _SIDE.sub("_", text).split("_")))
