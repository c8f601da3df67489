"""How a video's stored values stand for colours, in the codes of ITU-T H.273."""

from dataclasses import dataclass

BT709, UNSPECIFIED, BT601 = 1, 2, 6
MATRIX_NAMES = {BT709: "BT.709", 4: "FCC", 5: "BT.601", BT601: "BT.601", 7: "SMPTE 240M", 9: "BT.2020"}
"""The matrices that can be converted."""


@dataclass(frozen=True)
class Colour:
    """The matrix and range convert between YUV and RGB. The primaries and transfer are only passed on to players."""

    matrix: int = UNSPECIFIED
    full_range: bool = False
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED

    def __str__(self) -> str:
        matrix = MATRIX_NAMES.get(self.matrix, "no matrix" if self.matrix == UNSPECIFIED else f"matrix {self.matrix}")
        return f"{matrix}, {'full' if self.full_range else 'limited'} range"
