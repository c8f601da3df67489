"""What `compress` and `info` both say about an `.acv` file."""

from collections import Counter
from pathlib import Path

from acutance.systems.hytip.codec.container import SUFFIX, AcvFile, Header


def describe_coded(path: Path, header: Header, frames: int, intra: int) -> list[str]:
    """The rates are those of the file on the disk, with all its headers."""
    length = path.stat().st_size
    per_pixel, per_second = 8 * length / (frames * header.width * header.height), 8 * length * header.rate / frames
    aspect = "" if header.aspect == 1 else f", pixel aspect {header.aspect.numerator}:{header.aspect.denominator}"
    return [
        f"Video: {header.width}x{header.height} at {float(header.rate):.5g} frames a second, {header.colour}{aspect}",
        f"Frames: {frames:,} ({intra:,} intra, {frames - intra:,} predicted)",
        f"Size: {per_pixel:.4f} bits a pixel, {length:,} bytes, {float(per_second) / 1e3:,.1f} kbit/s",
    ]


def describe_if_coded(path: Path) -> list[str]:
    if not path.is_file() or path.suffix.lower() != SUFFIX:
        return []
    file = AcvFile(path)
    kinds = Counter((unit.intra, unit.quality) for unit in file.units())
    intra = sum(count for (is_intra, _), count in kinds.items() if is_intra)
    colour = file.header.colour
    return [
        f"Compressed video: {path}",
        *describe_coded(path, file.header, file.frames, intra),
        f"Quality: {', '.join(map(str, sorted({quality for _, quality in kinds})))}",
        f"H.273 codes: matrix {colour.matrix}, primaries {colour.primaries}, transfer {colour.transfer}",
        f"Fingerprint of its model: {file.header.fingerprint.hex()}",
    ]
