"""From a flag's text to its value."""

import argparse
import re
from fractions import Fraction

from acutance.command_line import duration, in_digits, typed_path
from acutance.media.raw_format import FRAME_SIZE

_LONGEST_SIDE, _LONGEST_RESULT = 16384, 65535


def video_codec(text: str) -> str:
    """FFmpeg's names for the encoders will do too."""
    name = text.lower().removeprefix("lib").replace(".", "")
    known = {"x264": "h264", "x265": "hevc", "h265": "hevc", "vpx-vp9": "vp9", "svtav1": "av1", "prores_ks": "prores"}
    return known.get(name, name)


def gigabytes(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+) ?(?:([gm])(i?)b?)?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount of memory, such as 4, 4GB or 500MB")
    return float(match[1]) * (1024 if match[3] else 1000) ** (2 if match[2] == "m" else 3) / 1e9


def metric_name(text: str) -> str:
    return text.lower().replace("_", "-")


def output_path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    return typed_path(text)


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9](_?[0-9]){0,12}", text := in_digits(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def frame_size(text: str) -> tuple[int, int]:
    """(height, width)"""
    if not (match := FRAME_SIZE.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a width and a height, such as 1920x1080")
    return int(match[2]), int(match[1])


def cost_size(text: str) -> tuple[int, int]:
    size = (int(text),) * 2 if re.fullmatch(r"[0-9]{1,6}", text) else frame_size(text)
    if not 1 <= min(size) <= max(size) <= _LONGEST_SIDE:
        raise argparse.ArgumentTypeError(f"each side of {text!r} must be from 1 to {_LONGEST_SIDE:,}")
    return size[0], size[1]


def fitted_size(text: str) -> tuple[int, int]:
    if max(size := frame_size(text)) > _LONGEST_RESULT:
        raise argparse.ArgumentTypeError(f"each side of {text!r} must be at most {_LONGEST_RESULT:,}")
    return size


def strength(text: str) -> float:
    return amount(100, text[:-1]) / 100 if text.endswith("%") else amount(1, text)


def scale_factor(text: str) -> float:
    if (scale := amount(16, text.lower().strip("x"))) < 0.01:
        raise argparse.ArgumentTypeError(f"{text!r} is not a factor between 0.01 and 16")
    return scale


def seconds(text: str) -> Fraction:
    """Seconds, as FFmpeg takes them, or with units."""
    if match := re.fullmatch(r"(?:(?:([0-9]{1,4}):)?([0-9]{1,4}):)?([0-9]{1,7}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})s?", text):
        return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + Fraction(match[3])
    try:
        return Fraction(duration(text)).limit_denominator(10**6)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90, 1:30, 0:01:30.5 or 1m30s") from None


def matrix_name(text: str) -> str:
    return text.lower().replace(".", "")


def which_checkpoint(text: str) -> str | int:
    try:
        return text if text in ("best", "last") else whole_number(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not best, last or a step") from None


def frame_rate(text: str) -> Fraction:
    numerator, _, denominator = text.partition("/")
    try:
        rate = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        rate = 0
    if not 0.01 <= rate <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a frame rate between 0.01 and 1000")
    return Fraction(rate).limit_denominator(1001)


def amount(most: int, text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and {most}")
    return float(text)
