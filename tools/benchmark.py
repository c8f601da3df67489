"""How fast Acutance is on this machine, beside other ways to do the same: python tools/benchmark.py

It takes about an hour on two idle CPU cores. docs/speed.md gives our own figures.
"""

import json
import platform
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import torch

from acutance.command_line import Parser, add_device_flag, exit_status
from acutance.engine.hardware import choose_device, usable_cores
from acutance.engine.precision import usable_precision
from acutance.errors import UserError
from acutance.files import write_text
from acutance.media.outputs.output_files import Inputs, require_free
from acutance.models.named import NAMED_MODELS
from acutance.values import positive
from speed import bundled, commands, community, images, loading, overhead, training, video
from speed.report import Report
from speed.setting import Setting

FORMAT, VERSION = "acutance-benchmark", 1
_720P = 720, 1280
_MODELS = [name for name, model in NAMED_MODELS.items() if model.download is None and not name.startswith("codec")]
PARTS: dict[str, Callable[[Setting, Report], None]] = {
    "bundled": bundled.restoring,
    "nlmeans": commands.nlmeans,
    "against": commands.against,
    "x265": commands.x265,
    "start": commands.start,
    "memory": commands.memory,
    "sharing": commands.sharing,
    "restore": video.restoring,
    "update": training.update,
    "images": images.restoring,
    "community": community.restoring,
    "degrading": community.degrading,
    "engine": overhead.overhead,
    "cache": loading.cache,
    "waiting": loading.waiting,
    "processes": training.two_processes,
}
_PARTS_IN_WORDS = (
    "bundled (the bundled models, also in other runtimes), nlmeans (denoise-video beside FFmpeg), against (see "
    "--against), x265 (the codec beside it), "
    "start (one tiny image), memory (at 1080p), sharing (one video on two processes), restore (mtu2), "
    "update (mtu2's training), images (the published image networks), community (beside spandrel alone), degrading "
    "(real-world samples), engine (beside a bare loop), cache, waiting (for data), processes (training on two)"
)


def create_parser() -> Parser:
    parser = Parser(prog="benchmark.py", description=__doc__)
    add = parser.add_argument
    add_device_flag(parser)
    add("--precision", choices=("auto", "fp32", "bf16", "fp16"), default="auto", help="ours; the baselines' is fp32")
    add("--compile", action="store_true", help="time our networks compiled")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=_PARTS_IN_WORDS)
    add("--width", type=positive, help="of video frames (default: 1280)")
    add("--height", type=positive, help="(default: 720)")
    add("--frames", type=positive, help="that `restore` gets in a round (default: 12, or 300 on a GPU)")
    add("--rounds", type=positive, help="of which the median is taken (default: 3)")
    add("--workers", type=positive, help="loader processes of the quick recipes (default: as in training)")
    add("--models", nargs="+", choices=_MODELS, metavar="MODEL", help="for bundled and memory (default: all)")
    add("--against", type=Path, metavar="CHECKOUT", help="another version, to time deblur-video and the codec beside")
    add("--small", action="store_true", help="tiny inputs and one round, only to see that it runs")
    add("--json", type=Path, default=Path("runs/benchmark.json"), help="for all samples (default: %(default)s)")
    return parser


def hardware(device: torch.device) -> str:
    described = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", described.read_text()) if described.exists() else None
    processor = f"{usable_cores()} cores of {model[1] if model else platform.machine()}"
    return f"{torch.cuda.get_device_name(device)}, with {processor}" if device.type == "cuda" else processor


def check_paths(report: Path, against: Path | None) -> None:
    """Now, and not after half an hour of timing."""
    require_free([report], Inputs([]), may_exist=True)
    report.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=report.parent).close()
    if against is not None and not (against / "acutance").is_dir():
        raise UserError(f"--against {against}: that is no checkout of Acutance.")


def main(argv: Sequence[str] | None = None) -> None:
    with exit_status(), TemporaryDirectory() as scratch:
        parser = create_parser()
        flags, report = parser.parse_args(argv), Report()
        device = choose_device(flags.device)
        size = flags.height or (32 if flags.small else _720P[0]), flags.width or (48 if flags.small else _720P[1])
        if size[0] % 4 or size[1] % 4 or min(size) < 16:
            parser.error("--width and --height must be multiples of 4 from 16 up, as the direct network needs")
        check_paths(flags.json, flags.against)
        setting = Setting(
            device,
            usable_precision(flags.precision, device),
            flags.compile,
            size,
            flags.frames or (3 if flags.small else 300 if device.type == "cuda" else 12),
            flags.rounds or (1 if flags.small else 3),
            flags.small,
            flags.workers,
            flags.models or _MODELS[: 1 if flags.small else None],
            flags.against,
            Path(scratch),
        )
        about = {"hardware": hardware(device), "torch": torch.__version__, "precision": setting.precision}
        for name in dict.fromkeys(flags.only):
            print(f"Timing: {name}", file=sys.stderr, flush=True)
            PARTS[name](setting, report)
            if flags.small or size != _720P or device.type != "cpu":
                report.drop_targets()
            # After each part, so that an interruption loses little.
            restoring = report.contests.get("restore", {})
            a_frame = {contender: result.median for contender, result in restoring.items() if contender != "peak"}
            content = {"format": FORMAT, "version": VERSION, **about, "compiled": flags.compile, "small": flags.small}
            write_text(flags.json, json.dumps(content | {"seconds_per_frame": a_frame} | report.as_plain_values()))
        print("On {hardware}, with torch {torch}, in {precision}".format(**about) + ", compiled" * flags.compile)
        if flags.small:
            print("With --small, the figures show only that everything runs.")
        print(f"\n{report.as_markdown()}\n\nAll samples are in {flags.json}")


if __name__ == "__main__":
    main()
