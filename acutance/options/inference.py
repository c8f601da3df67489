"""The options of `load`, `restore`, `export` and `info`."""

from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from acutance.errors import UserError
from acutance.options.base import Options, option
from acutance.options.groups import (
    Computing,
    ImageFormat,
    Inference,
    Layout,
    ModelChoice,
    Overwriting,
    OwnNetwork,
    Precision,
    Printing,
    Processes,
    VideoInput,
)
from acutance.options.readers import (
    Size,
    cost_size,
    fitted_size,
    model_or_path,
    page_path,
    scale_factor,
    seconds,
    strength,
    video_codec,
)
from acutance.values import whole_number


class LoadOptions(Computing, Inference, ModelChoice):
    TITLE = Computing.TITLE
    precision: Precision = option("auto", "auto is the fastest")
    compile: bool | None = option(None, "use torch.compile (default: no)")


class Output(Options):
    TITLE = "what is written"
    format: ImageFormat | None = option(None, "of a folder's images (default: png)")
    compare: bool = option(False, "write the input and the result side by side")
    report: Path | None = option(None, "also write a web page of before and after", page_path, "FILE.html")
    strip_metadata: bool = option(
        False, "leave out dates, places, keywords and the like, and keep only what is needed to show the result"
    )
    strength: float = option(1, "below 1, the result's share beside the input. Up to 2, smoother", strength)
    scale: float | None = option(
        None, "the final size over the input's, such as 1.5 (default: the model's)", scale_factor
    )
    fit: Size | None = option(None, "make the result as large as fits in this, in its own shape", fitted_size, "WxH")
    codec: Literal["h264", "hevc", "vp9", "av1", "prores", "ffv1"] | None = option(
        None, "(default: h264, hevc above 8 bits, vp9 in .webm)", video_codec
    )
    crf: int | None = option(None, "lower is better and larger (default: visually lossless)", whole_number, "N")


class RestoreOptions(VideoInput, Processes, Output, LoadOptions, Overwriting):
    then: tuple[Any, ...] = option(
        (), "a model to apply next, in the same pass. Repeat it", model_or_path, "MODEL", repeats=True, one_each=True
    )
    dry_run: bool = option(False, "with enhance, print its choice as a command, and write nothing")
    deinterlace: Literal["auto", "frames", "fields", "off"] = option(
        "auto", "fields makes a frame of each field, and auto does that for interlaced video"
    )
    skip_existing: bool = option(False, "keep output that exists, and make only the rest")
    start: Fraction | None = option(None, "where in a video to begin, such as 90, 1:30 or 1m30s", seconds, "TIME")
    duration: Fraction | None = option(None, "how much of it to restore", seconds, "TIME")
    stills: bool = option(False, "restore each image alone, even with a video model")

    def check(self) -> None:
        super().check()
        self.require_at_most_one("scale", "fit")
        if self.overwrite and self.skip_existing:
            raise UserError("--overwrite replaces what exists, and --skip-existing keeps it. Choose one.")
        self.require_at_most_one("compare", "report")
        if self.duration == 0:
            raise UserError("--duration is 0, which leaves no frame.")


class ExportOptions(ModelChoice, Overwriting):
    chunk: int | None = option(
        None, "frames that a clip network's file takes, or 0 for any (default: any if it can)", whole_number, "N"
    )
    precision: Literal["auto", "fp32"] = option("auto", "the file computes in fp32")
    device: Literal["auto", "cpu"] = option("auto", "exporting runs on the CPU", str)


class InfoOptions(Layout, OwnNetwork, Printing):
    size: Size = option(Size(1280, 720), "the input that MACs are counted for (default: 1280x720)", cost_size, "WxH")
