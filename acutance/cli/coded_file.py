"""What `compress` and `info` both say about an `.acv` file."""

from pathlib import Path

from acutance.codec.container import Header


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
