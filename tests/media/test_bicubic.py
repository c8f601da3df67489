import numpy as np
import pytest
import torch
from torch.nn import functional as F

from acutance.media.bicubic import enlarge, shrink
from acutance.media.pictures import read_picture
from support import SHARED, needs_shared, photographs


@needs_shared
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_set5_bit_for_bit(scale):
    sharp = list((SHARED / "data/set5/HR").iterdir())
    assert len(sharp) == 5
    for path in sharp:
        theirs = read_picture(SHARED / f"data/set5/LR_bicubic/X{scale}/{path.stem}x{scale}.png")
        np.testing.assert_array_equal(shrink(read_picture(path), scale), theirs)


@pytest.mark.parametrize("scale", [2, 3, 4, 8])
@pytest.mark.parametrize("resize", [shrink, enlarge])
def test_away_from_the_borders_it_is_torchs_antialiased_bicubic(scale, resize):
    picture = photographs(72, 96)[0]
    ours, theirs = resize(picture, scale), torch.tensor(picture).permute(2, 0, 1)[None].double()
    for size in ((ours.shape[0], 96), ours.shape[:2]):
        theirs = F.interpolate(theirs, size, mode="bicubic", antialias=True)
        if resize is shrink or size == ours.shape[:2]:
            theirs = (theirs + 0.5).floor().clamp(0, 255)
    border = 2 if resize is shrink else 2 * scale
    differences = np.abs(theirs[0].permute(1, 2, 0).numpy() - ours)[border:-border, border:-border]
    assert differences.max() <= 1
    assert differences.mean() < 0.01
