"""The groups of options that several commands have."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Literal

from acutance.console import ProgressCallback
from acutance.errors import UserError
from acutance.media.videos.raw_format import PixelFormat, RawFormat
from acutance.options import readers
from acutance.options.base import Options, option
from acutance.options.readers import Size
from acutance.values import device_name, positive, typed_path, whole_number

Precision = Literal["auto", "fp32", "bf16", "fp16"]
ImageFormat = Literal["png", "jpg", "bmp", "tif", "webp"]
SMALLEST_TILE = 32
_FUNCTION = readers.instance_of(Callable, "a function")
_CLASS = readers.instance_of(str | type, "a class or its MODULE:CLASS")


class Printing(Options):
    json: bool = option(False, "print the report as JSON")


class Overwriting(Options):
    overwrite: bool = option(False, "replace output that exists")


class Computing(Options):
    TITLE = "how it is computed"
    device: str = option("auto", "auto, cpu, cuda, cuda:N, or mps, which has never been run", device_name)
    progress: ProgressCallback | None = option(
        None, "is given the frames done and their total", _FUNCTION, flag="progress"
    )


class Processes(Computing):
    TITLE = Computing.TITLE
    nproc: int | None = option(
        None, "processes on this machine, one for each GPU or for a share of the cores", positive, "N"
    )
    timeout: int = option(1800, "how long to wait for a process that is stuck", positive, "SECONDS")
    joins_job: bool = False
    """Under torchrun or srun, a command shares its work with the job's other processes. A function does not."""


class CheckpointChoice(Options):
    TITLE = "the model"
    checkpoint: str | int | None = option(
        None, "which of a run folder's (default: best)", readers.which_checkpoint, "best|last|STEP"
    )


class OwnNetwork(Options):
    TITLE = "the model"
    network: str | type | None = option(
        None, "import this class, for a model of your own network", _CLASS, "MODULE:CLASS"
    )


class NetworkSettings(Options):
    """What an authors' checkpoint does not say."""

    TITLE = "the model"
    radius: int | None = option(
        None, "MTU's largest motion, in cells of 4 pixels (default: as trained)", whole_number, "CELLS"
    )
    pixel_range: Literal[255, 1] | None = option(
        None, "what an MSResNet checkpoint works in (published: 255)", whole_number
    )


class ModelChoice(NetworkSettings, OwnNetwork, CheckpointChoice):
    pass


class Tiling(Options):
    TITLE = "how a model restores"
    memory: float | None = option(
        None, "what the network may use, such as 4 or 500MB. It sets the tiles", readers.gigabytes, "GB"
    )
    tile: int | None = option(None, "the tiles' longest side, or 0 for none (default: by --memory)", whole_number, "N")
    overlap: int | None = option(
        None, "pixels that two tiles share (default: 128, or a third of a tile)", whole_number, "N"
    )
    chunk: int | None = option(
        None, "frames that a clip network sees at once, or 0 for a whole scene (default: its own)", whole_number, "N"
    )

    def check(self) -> None:
        super().check()
        if self.tile and self.tile < SMALLEST_TILE:
            raise UserError(f"--tile is {self.tile}, but must be {SMALLEST_TILE} or more, or 0 for no tiles.")
        if self.overlap and 2 * self.overlap > (self.tile or math.inf):
            raise UserError(f"--overlap is {self.overlap}, but must be from 0 to half of the tile's side.")
        if self.memory is not None and not 0 < self.memory <= 10_000:
            raise UserError(f"--memory is {self.memory:g}, but counts in gigabytes, from above 0 to 10,000.")


class Inference(Tiling):
    TITLE = Tiling.TITLE
    self_ensemble: bool = option(False, "average over eight flips and turns, in eight times as long")
    scene_cuts: bool = option(True, "carry a video model's state across cuts")


class Layout(Options):
    TITLE = "the data"
    inputs: str | None = option(None, "the degraded side, where the data is only the ground truth", typed_path, "DIR")
    folders: Literal["auto", "videos", "photographs"] = option("auto", "what folders of ground truth hold")


class VideoInput(Options):
    TITLE = "about the videos that are read"
    size: Size | None = option(None, "of raw YUV (default: from its name)", readers.frame_size, "WxH")
    fps: Fraction | None = option(
        None, "such as 30000/1001 (default: the video's own, or from a raw file's name, else 30)", readers.frame_rate
    )
    pix_fmt: PixelFormat | None = option(None, "of raw YUV, such as yuv420p10le (default: yuv420p)", metavar="FORMAT")
    matrix: Literal["bt601", "bt709"] | None = option(
        None, "(default: as tagged, else by its size)", readers.matrix_name
    )
    range: Literal["limited", "full"] | None = option(None, "(default: as tagged, else limited)", readers.lower_case)

    @property
    def raw_format(self) -> RawFormat:
        shape = self.size.shape if self.size else None
        return RawFormat.from_options(shape, self.fps, self.pix_fmt, self.matrix, self.range)
