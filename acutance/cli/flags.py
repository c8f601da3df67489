"""The flags of the commands that use a model."""

import argparse
from fractions import Fraction
from pathlib import Path

from acutance.command_line import Parser, add_device_flag, add_process_flags, positive
from acutance.recipes.vdblr import Shake

EXPERIMENTS = ("vdblr",)
COMMANDS = {
    "train": f"train a model: {', '.join(EXPERIMENTS)}",
    "restore": "restore a video, a folder of frames or a picture",
    "evaluate": "score a model on a data set, beside the input's own score",
    "info": "describe a model, a run or a data set",
}


def parser_for(command: str) -> Parser:
    parser = Parser(prog=f"acutance {command}", description=COMMANDS[command])
    add = parser.add_argument
    if command == "info":
        add("path", metavar="PATH", type=Path)
        return parser

    add("model", metavar="MODEL", type=Path, help="a run folder, a model file, a checkpoint or a published checkpoint")
    add("--precision", choices=("auto", "fp32", "bf16", "fp16"), default="auto", help="auto is the fastest")
    add("--radius", type=int, metavar="CELLS", help="MTU's largest motion, in cells of 4 pixels (default: as trained)")
    add("--overwrite", action="store_true", help="replace output that exists")
    if command == "restore":
        add("input", metavar="INPUT", type=Path, help="a video, a picture, or a folder (its pictures are one video)")
        add("output", metavar="OUTPUT", help="a video, a picture, or a folder (no suffix, or a final slash)")
        add("--format", choices=("png", "jpg", "bmp", "tif", "webp"), default="png", help="of a folder's pictures")
        add("--fps", type=_rate, default=Fraction(30), help="of a video made from pictures, such as 30000/1001")
        add_device_flag(parser)
    else:
        add("data", metavar="DATA", help="a data set (its val or test split, if it has one), or builtin")
        add("--protocol", choices=("rgb", "aligned"), default="rgb", help="how scores are computed")
        add("--json", action="store_true", help="print every frame's scores as JSON")
        add("--save", type=Path, metavar="DIR", help="keep the results")
        add("--save-inputs", action="store_true", help="also keep the inputs, in DIR/input beside DIR/result")
        add("--save-targets", action="store_true", help="also keep the targets, in DIR/target beside DIR/result")
        add("--limit", type=positive, metavar="N", help="score only this many videos")
        add("--stateless", action="store_true", help="restart the recurrent state at every frame")
        add("--blur-folder", choices=("blur_gamma", "blur"), default="blur_gamma", help="where a video has both")
        add("--folders", choices=("auto", "videos", "photographs"), default="auto", help="what sharp pictures are")
        add("--shake", type=_speed, default=Shake().val_speed, help="for sharp data: camera speed in pixels a frame")
        add_process_flags(parser)
    return parser


def _rate(text: str) -> Fraction:
    numerator, _, denominator = text.partition("/")
    try:
        rate = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        rate = 0
    if not 0.01 <= rate <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a frame rate between 0.01 and 1000")
    return Fraction(rate).limit_denominator(1001)


def _speed(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a speed between 0 and 100")
    return float(text)
