"""The scores that a command's flags ask for, and their table."""

from argparse import Namespace
from collections.abc import Iterable, Mapping

from acutance.console import say_some
from acutance.data.frames import Frames, VideoFrames
from acutance.metrics.dists import DISTSDistance
from acutance.metrics.perceptual import PerceptualDistance
from acutance.metrics.scorer import Scorer, describe_protocol, digits_of


def scorer_from(flags: Namespace, protocol: str, crop: int) -> Scorer:
    vgg = flags.vgg_weights or (flags.backbone_weights if flags.backbone == "vgg" else None)
    weights = vgg if flags.backbone == "vgg" else flags.backbone_weights
    perceptual = PerceptualDistance(flags.backbone, weights) if "lpips" in flags.metrics else None
    dists = DISTSDistance(vgg) if "dists" in flags.metrics else None
    return Scorer(protocol, list(dict.fromkeys(flags.metrics)), crop, perceptual, dists)


def say_assumptions(sides: Iterable[Frames | None]) -> None:
    say_some([note for side in dict.fromkeys(sides) if isinstance(side, VideoFrames) for note in side.file.notes()])


def table(
    scorer: Scorer, subject: str, rows: Mapping[str, Mapping[str, float]], signed: str | None = None
) -> list[str]:
    """The row named `signed` holds differences."""
    width = max([7, *map(len, rows)])
    backbone = f", LPIPS with {scorer.perceptual.backbone}" if scorer.perceptual else ""
    lines = [
        f"{describe_protocol(scorer.protocol, scorer.crop)}{backbone}, {subject}",
        " " * width + "".join(f"{name.upper():>9}" for name in scorer.metrics),
    ]
    for label, scores in rows.items():
        cells = (f"{scores[name]:{'+' * (label == signed)}9.{digits_of(name)}f}" for name in scorer.metrics)
        lines.append(f"{label:{width}}{''.join(cells)}")
    return lines
