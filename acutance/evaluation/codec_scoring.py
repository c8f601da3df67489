"""Scoring a codec by really encoding videos: the bits that a file would hold, and what its decoder would show."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import ignite.distributed as idist

from acutance.codec.container import FIXED_BYTES
from acutance.codec.network import Codec
from acutance.codec.originals import Original, stored_video
from acutance.codec.stream import Encoder
from acutance.codec.training.footage import FilmedFrames
from acutance.console import Progress, part_of
from acutance.data.layouts.finding import BUILT_IN, DataSet
from acutance.data.layouts.splits import SCORED_SPLITS
from acutance.data.scene import Scene
from acutance.data.video_loader import FRAMES_OF_A_PHOTOGRAPH
from acutance.engine.distributed.collectives import gather
from acutance.engine.hardware import device_of, local_device
from acutance.handlers.result_saver import result_file, result_folders
from acutance.media.images.image_writer import write_image
from acutance.media.pixels import Pixels, to_tensor
from acutance.metrics.pictures import Picture
from acutance.metrics.scorer import Scorer, mean_of
from acutance.metrics.scores import MS_SSIM_SIDE
from acutance.metrics.series import Series
from acutance.options.evaluation import EvaluateOptions
from acutance.recipes.base import Protocol


class ScoredFrame(NamedTuple):
    name: str
    kind: str
    """`intra` or `predicted`."""
    scores: dict[str, float]


class ScoredVideo(NamedTuple):
    name: str
    quality: int
    size: tuple[int, int]
    frames: list[ScoredFrame]
    file_bytes: int

    @property
    def scores(self) -> dict[str, float]:
        """Means over the frames, but `bpp` also counts the file's header."""
        bpp = 8 * self.file_bytes / (math.prod(self.size) * len(self.frames))
        return mean_of(frame.scores for frame in self.frames) | {"bpp": bpp}


@dataclass(frozen=True)
class CodecScoring:
    """It can be sent to other processes."""

    scenes: list[Scene]
    qualities: list[int]
    intra_period: int
    scorer: Scorer

    def saved_in(self, folder: Path, quality: int) -> Path:
        return folder / f"quality-{quality}" if len(self.qualities) > 1 else folder

    def run(self, codec: Codec, options: EvaluateOptions) -> list[ScoredVideo]:
        """Videos are dealt out to the processes by falling size, and all get every result."""
        codec.to(local_device(options.device))
        jobs = [(scene, quality) for quality in self.qualities for scene in self.scenes]
        frames = [len(scene.span) for scene, _ in jobs]
        by_size = sorted(range(len(jobs)), key=lambda at: -math.prod(jobs[at][0].target.size) * frames[at])
        share = sorted(by_size[idist.get_rank() :: idist.get_world_size()])
        callback = part_of(options.progress, 0, sum(frames))
        with closing(Progress("coding", sum(frames[at] for at in share), "frame", callback=callback)) as progress:
            done = dict(gather([(at, self._score(codec, *jobs[at], options, progress)) for at in share]))
        return [done[at] for at in range(len(jobs))]

    def _score(
        self, codec: Codec, scene: Scene, quality: int, options: EvaluateOptions, progress: Progress
    ) -> ScoredVideo:
        scorer, device, size = self.scorer, device_of(codec), scene.target.size
        if min(size) - 2 * scorer.crop >= MS_SSIM_SIDE and "ms-ssim" not in scorer.metrics:
            scorer = replace(scorer, metrics=[*scorer.metrics, "ms-ssim"])
        # Papers place intra frames by the period alone.
        encoder = Encoder(codec, quality, self.intra_period, scene_cuts=False)
        original, series = Original(scene, scorer.protocol), Series(scorer)
        rendering, has_planes = original.rendering, scorer.protocol == "yuv"
        stored = original.planes() if has_planes else repeat(None, len(scene.span))
        coded, file_bytes = [], FIXED_BYTES
        for index, (given, pixels), planes in zip(scene.span, original.frames(), stored, strict=True):
            encoded, name = encoder.encode(given), scene.frame_name(index)
            file_bytes += (length := len(bytes(encoded.unit)))
            rates = {"estimated_bpp": encoded.estimated_bits / math.prod(size), "bpp": 8 * length / math.prod(size)}
            decoded = rendering.pixels(encoded.image)
            result = Picture(
                to_tensor(decoded)[None].to(device), rendering.planes(encoded.image) if has_planes else None
            )
            (scores,) = series.add([result], Picture(to_tensor(pixels)[None].to(device), planes), starts_video=False)
            coded.append((name, "intra" if encoded.unit.intra else "predicted", rates, scores))
            if options.save is not None and index % options.save_every == 0:
                _save(decoded, pixels, self.saved_in(options.save, quality), name, options)
            progress.advance()
        series.finish()
        frames = [ScoredFrame(name, kind, rates | scores) for name, kind, rates, scores in coded]
        # A folder of frames that is the whole dataset has no name within it.
        return ScoredVideo(scene.name or scene.target.location, quality, size, frames, file_bytes)


def usual_protocol(scenes: Iterable[Scene]) -> Protocol:
    return "yuv" if all(stored_video(scene) is not None for scene in scenes) else "rgb"


def coded_scenes(data: DataSet, path: str, limit: int | None, frames: int | None) -> list[Scene]:
    scenes = data.first_of(*SCORED_SPLITS)[:limit]
    if path == BUILT_IN:
        count = frames or FRAMES_OF_A_PHOTOGRAPH
        return [Scene(scene.name, FilmedFrames(scene.target, scene.name, count)) for scene in scenes]
    return [replace(scene, part=scene.span[:frames]) for scene in scenes]


def _save(decoded: Pixels, original: Pixels, top: Path, name: str, options: EvaluateOptions) -> None:
    for key, folder in result_folders(top, options.save_inputs, options.save_targets).items():
        write_image(decoded if key == "y_pred" else original, folder / result_file(name))
