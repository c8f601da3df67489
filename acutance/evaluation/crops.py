"""The figure of a comparison: one spot of an image a row, enlarged, as each model restores it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from acutance.console import plain
from acutance.engine import Prediction
from acutance.engine.batches import to_device
from acutance.engine.hardware import device_of
from acutance.errors import UserError, suggest
from acutance.evaluation.benchmarks import Benchmark, RestorationModel
from acutance.evaluation.scores import Scores
from acutance.media.pixels import Pixels, to_pixels, to_unit
from acutance.media.sheet import most_detailed
from acutance.metrics.batches import BatchScores
from acutance.metrics.scorer import IN_ORDER, digits_of, title_of

_SPOT, _TILE, _GAP, _LINE = 80, 240, 6, 18


@dataclass(frozen=True)
class Spot:
    benchmark: int
    image: str | None = None
    """None for the one with the models' median score, which flatters none of them."""
    middle: tuple[int, int] | None = None
    """(x, y) in the ground truth. None for its most detailed part."""


def choose_spots(asked: Sequence[str], benchmarks: Sequence[Benchmark]) -> list[Spot]:
    """From `NAME` or `NAME@X,Y`, in every benchmark that has such an image. By default, one for each benchmark."""
    spots = []
    for text in asked:
        match = re.fullmatch(r"(.*)@([0-9]{1,6}), ?([0-9]{1,6})", text)
        name, middle = (match[1], (int(match[2]), int(match[3]))) if match else (text, None)
        found = [
            Spot(index, known, middle)
            for index, benchmark in enumerate(benchmarks)
            for known in benchmark.sizes
            if known in (name, name.rpartition(".")[0])
        ]
        if not found:
            known = [known for benchmark in benchmarks for known in benchmark.sizes]
            raise UserError(f"--crops-at: there is no image {name}.{suggest(name, known)} One is called {known[0]}.")
        for spot in found:
            height, width = benchmarks[spot.benchmark].sizes[str(spot.image)]
            if middle and (middle[0] >= width or middle[1] >= height):
                raise UserError(f"--crops-at: {text} lies outside the image, which is {width}x{height}.")
        spots += found
    return spots or [Spot(index) for index in range(len(benchmarks))]


def draw_crops(
    benchmarks: Sequence[Benchmark],
    models: Sequence[RestorationModel],
    all_scores: Sequence[Sequence[Scores]],
    spots: Sequence[Spot],
) -> Pixels:
    """Each row has the whole image, then the input, the results and the ground truth, over the whole image's scores."""
    across, down = _TILE + _GAP, _TILE + 2 * _LINE + _GAP
    tiles = len(models) + (2 if all(one.first_scoring.data.is_real for one in benchmarks) else 3)
    sheet = Image.new("RGB", (across * tiles - _GAP, down * len(spots)), "white")
    for row, spot in enumerate(spots):
        name = spot.image or _of_median_score(all_scores[spot.benchmark])
        for place, (tile, *captions) in enumerate(_row(benchmarks[spot.benchmark], models, name, spot.middle)):
            left = place * across
            sheet.paste(tile, (left + (_TILE - tile.width) // 2, row * down + (_TILE - tile.height) // 2))
            for line, caption in enumerate(captions):
                _write(sheet, caption, left + _TILE // 2, row * down + _TILE + 2 + line * _LINE)
    return np.asarray(sheet)


def _of_median_score(all_scores: Sequence[Scores]) -> str:
    metric = next(iter(all_scores[0].mean))
    images = list(zip(*(scores.items for scores in all_scores), strict=True))
    images = [items for items in images if all(metric in item for item in items)] or images
    ranked = sorted(images, key=lambda items: fmean(item.get(metric, 0) for item in items))
    return str(ranked[len(ranked) // 2][0]["name"])


def _row(
    benchmark: Benchmark, models: Sequence[RestorationModel], name: str, middle: tuple[int, int] | None
) -> list[tuple[Image.Image, str, str]]:
    batches, predictions = zip(*(predictions_of(benchmark, model, [name])[0] for model in models), strict=True)
    scorer, target, source = benchmark.first_scoring.scorer, predictions[0].target, predictions[0].input
    # One frame by itself has no score of the others.
    scorer = replace(scorer, metrics=[metric for metric in scorer.metrics if metric not in IN_ORDER])
    scored = BatchScores(scorer)
    scored.add(batches[0], torch.cat([one.result.to(target.device) for one in predictions]), target, source)
    height, width = target.shape[-2:]
    side = min(_SPOT, height, width)
    top, left = (middle[1] - side // 2, middle[0] - side // 2) if middle else most_detailed(_unit(target), side)
    top, left = max(0, min(top, height - side)), max(0, min(left, width - side))

    def tile(image: Tensor) -> Image.Image:
        return _image(image[..., top : top + side, left : left + side]).resize((_TILE, _TILE), Image.Resampling.NEAREST)

    def scores(row: Mapping[str, float]) -> str:
        return " / ".join(f"{row[key]:.{digits_of(key)}f}" if key in row else "-" for key in scorer.metrics)

    whole = _image(target)
    ImageDraw.Draw(whole).rectangle(
        (left, top, left + side, top + side), outline="red", width=1 + max(whole.size) // 160
    )
    whole.thumbnail((_TILE, _TILE))
    shown = [(benchmark.baseline, source), *((m.name, p.result) for m, p in zip(models, predictions, strict=True))]
    rows, key = [*scored.inputs, *scored.results], " / ".join(map(title_of, scorer.metrics))
    tiles = [(tile(image), title, scores(row)) for (title, image), row in zip(shown, rows, strict=True)]
    if benchmark.first_scoring.data.is_real:
        return [(whole, f"{benchmark.name}: {name}", key), *tiles]
    return [(whole, benchmark.name, name), *tiles, (tile(target), "ground truth", key)]


def predictions_of(benchmark: Benchmark, model: RestorationModel, names: Sequence[str]) -> list[tuple[Any, Prediction]]:
    """For frames that follow each other. A recurrent network goes through the scene up to them, as for its score."""
    scoring, found = benchmark.scorings[model.name], []
    start = benchmark.scene_starts[names[0]] if model.network.takes_video else names[0]
    restoration, state, has_begun = scoring.restoration(model.network), None, False
    for batch in scoring.data.loader:
        if has_begun := has_begun or start in batch["names"]:
            prediction, state = restoration.predict(to_device(batch, device_of(model.network)), state)
            found += [(batch, prediction)] if set(names) & set(batch["names"]) else []
        if names[-1] in batch["names"]:
            break
    model.network.cpu()
    return found


def _unit(image: Tensor) -> Tensor:
    return to_unit(image[0].cpu()).expand(3, -1, -1)


def _image(image: Tensor) -> Image.Image:
    return Image.fromarray(to_pixels(_unit(image)))


def _write(sheet: Image.Image, text: str, middle: int, top: int) -> None:
    """A long path loses its start."""
    font, text = ImageFont.load_default(14), plain(text).replace("\n", " ")[-200:]
    while font.getlength(text) > _TILE:
        text = f"...{text.removeprefix('...')[1:]}"
    ImageDraw.Draw(sheet).text((middle, top), text, "black", font, anchor="ma")
