"""The flags of every command but `train`."""

import argparse
import re
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import get_args

from acutance.command_line import Parser, add_device_flag, add_process_flags, positive
from acutance.recipes.base import Backbone, Metric, Protocol

EXPERIMENTS = ("vdblr", "restormer", "deepdeblur", "d2csr")
COMMANDS = {
    "train": f"train a model: {', '.join(EXPERIMENTS)}",
    "restore": "restore a picture, a video or a folder",
    "evaluate": "score a model on a data set, beside the input's own score",
    "score": "score pictures, folders or videos against their references",
    "info": "describe a model, a run or a data set",
}


def parser_for(command: str) -> Parser:
    parser = Parser(prog=f"acutance {command}", description=COMMANDS[command])
    {"restore": _restore, "evaluate": _evaluate, "score": _score, "info": _info}[command](parser)
    return parser


def _info(parser: Parser) -> None:
    parser.add_argument("path", metavar="PATH", type=Path)


def _restore(parser: Parser) -> None:
    _model(parser)
    add = parser.add_argument
    add("input", metavar="INPUT", type=Path, help="a picture, a video, or a folder (one video, to a video model)")
    add("output", metavar="OUTPUT", help="a picture, a video, or a folder (no suffix, or a final slash)")
    add("--format", choices=("png", "jpg", "bmp", "tif", "webp"), default="png", help="of a folder's pictures")
    add("--fps", type=_rate, default=Fraction(30), help="of a video made from pictures, such as 30000/1001")
    add_device_flag(parser)


def _evaluate(parser: Parser) -> None:
    _model(parser)
    add = parser.add_argument
    add("data", metavar="DATA", help="a data set (its val or test split, if it has one), a list file, or builtin")
    _scores(parser, "y for a network that enlarges, else rgb", "the network's scale under y, else 0")
    add("--backfill", action="store_true", help="score every checkpoint of the run that lacks these scores")
    add("--again", action="store_true", help="with --backfill: also those that have them")
    add("--save", type=Path, metavar="DIR", help="keep the results")
    add("--save-every", type=positive, default=1, metavar="N", help="keep only one result of each N")
    add("--save-inputs", action="store_true", help="also keep the inputs, in DIR/input beside DIR/result")
    add("--save-targets", action="store_true", help="also keep the targets, in DIR/target beside DIR/result")
    add("--limit", type=positive, metavar="N", help="score only this many videos or pictures")
    add("--stateless", action="store_true", help="restart the recurrent state at every frame")
    add("--blur-folder", choices=("blur_gamma", "blur"), default="blur_gamma", help="where a video has both")
    add("--folders", choices=("auto", "videos", "photographs"), default="auto", help="what sharp pictures are")
    simulated = parser.add_mutually_exclusive_group().add_argument
    simulated("--shake", type=partial(_amount, 100), help="blur sharp data: the camera's speed in pixels a frame")
    simulated("--sigma", type=partial(_amount, 255), help="add noise to sharp data, in levels of 255")
    add_process_flags(parser)


def _score(parser: Parser) -> None:
    parser.add_argument("result", metavar="RESULT", type=Path, help="a picture, a video or a folder")
    parser.add_argument("reference", metavar="REFERENCE", type=Path, help="its ground truth")
    _scores(parser, "rgb", "0")
    add_device_flag(parser)


def _model(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a run folder, a model file, a checkpoint or a published checkpoint")
    add("--checkpoint", type=_checkpoint, metavar="best|last|STEP", help="which of a run folder's (default: best)")
    add("--precision", choices=("auto", "fp32", "bf16", "fp16"), default="auto", help="auto is the fastest")
    add("--radius", type=int, metavar="CELLS", help="MTU's largest motion, in cells of 4 pixels (default: as trained)")
    add("--pixel-range", type=int, choices=(255, 1), help="what an MSResNet checkpoint works in (published: 255)")
    add("--overwrite", action="store_true", help="replace output that exists")


def _scores(parser: Parser, protocol: str, crop: str) -> None:
    add = parser.add_argument
    add("--protocol", choices=get_args(Protocol), help=f"which pixels are compared (default: {protocol})")
    add("--crop", type=_whole, metavar="N", help=f"pixels cut from each border (default: {crop})")
    add("--metrics", nargs="+", type=_metric, choices=get_args(Metric), default=["psnr", "ssim"], help="(psnr ssim)")
    add("--lpips.backbone", dest="backbone", choices=get_args(Backbone), default="alex", help="(default: alex)")
    add("--lpips.weights", dest="backbone_weights", metavar="FILE", help="the backbone's (default: downloaded)")
    add("--json", action="store_true", help="print every picture's scores as JSON")


def _metric(text: str) -> str:
    return text.lower().replace("_", "-")


def _whole(text: str) -> int:
    if not re.fullmatch(r"[0-9][0-9_]{0,12}(?<!_)", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _checkpoint(text: str) -> str | int:
    try:
        return text if text in ("best", "last") else _whole(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not best, last or a step") from None


def _rate(text: str) -> Fraction:
    numerator, _, denominator = text.partition("/")
    try:
        rate = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        rate = 0
    if not 0.01 <= rate <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a frame rate between 0.01 and 1000")
    return Fraction(rate).limit_denominator(1001)


def _amount(most: int, text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and {most}")
    return float(text)
