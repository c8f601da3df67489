"""What the contenders work on, and with what."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import skimage.data
import torch
from PIL import Image

from acutance.cli import main
from acutance.media.pixels import Pixels


@dataclass(frozen=True)
class Setting:
    device: torch.device
    precision: str
    compile: bool
    size: tuple[int, int]
    """A video frame's (height, width)."""
    frames: int
    rounds: int
    small: bool
    """Only to show that everything runs."""
    workers: int | None
    models: Sequence[str]
    against: Path | None
    """Another checkout."""
    scratch: Path

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def side(self) -> int:
        """Of an image or a crop."""
        return 32 if self.small else 256

    @property
    def flags(self) -> list[str]:
        return ["--device", str(self.device), "--precision", self.precision, f"--{'no-' * (not self.compile)}compile"]

    def input_size(self, scale: int) -> tuple[int, int]:
        return self.size[0] // scale, self.size[1] // scale

    def target(self, in_half_precision: float, in_fp32: float) -> float:
        return in_fp32 if self.precision == "fp32" else in_half_precision


def footage(count: int, height: int, width: int) -> Iterator[Pixels]:
    """A pan over a photograph, with sensor noise, without which PNG files would be too quick to read and write."""
    image, rng = np.asarray(Image.fromarray(skimage.data.coffee()).resize((width, height))), np.random.default_rng(0)
    noise = 1.5 * rng.standard_normal(image.shape, np.float32)
    for index in range(count):
        yield (np.roll(image, 6 * index, axis=1) + noise).round().clip(0, 255).astype(np.uint8)


def saved_footage(folder: Path, count: int, height: int, width: int) -> Path:
    """As PNG files from Pillow. A long video is a short one that plays back and forth."""
    folder.mkdir(parents=True)
    paths, different = [folder / f"{index:05d}.png" for index in range(count)], min(count, 16)
    for path, pixels in zip(paths, footage(different, height, width), strict=False):
        Image.fromarray(pixels).save(path, compress_level=3)
    order = np.pad(np.arange(different), (0, count - different), mode="reflect")
    for path, index in zip(paths[different:], order[different:], strict=True):
        path.hardlink_to(paths[index])
    return folder


def saved_video(folder: Path, count: int, height: int, width: int) -> Path:
    """In H.264."""
    if not (path := folder / f"{count}-{width}x{height}.mp4").exists():
        with av.open(str(path), "w") as file:
            stream = file.add_stream("libx264", 25, {"preset": "ultrafast", "crf": "18"}, height=height, width=width)
            for pixels in footage(count, height, width):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            file.mux(stream.encode())
    return path


@contextmanager
def quietly() -> Iterator[None]:
    """What the block prints is shown only if it fails."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            yield
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(printed.getvalue().strip()) from None
        raise


def command(*words: object) -> None:
    """`acutance ...`, in this process."""
    with quietly():
        main([str(word) for word in words])


def logged(run: Path, key: str) -> list[float]:
    lines = map(json.loads, (run / "log.jsonl").read_text(encoding="utf-8").splitlines())
    return [line[key] for line in lines if key in line]
