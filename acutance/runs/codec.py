"""What a run of the video codec has of its own: its data, its phases, and scores that have no input to beat."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from ignite.engine import Engine

from acutance import handlers
from acutance.codec.videos import find_videos
from acutance.data import problems
from acutance.data.codec_clips import CodecClips
from acutance.data.scene import Scene
from acutance.data.simulator.casual import FilmedFrames
from acutance.data.splits import choose_splits
from acutance.data.videos import FRAMES_OF_A_PHOTOGRAPH, VideoLoader
from acutance.engine import create_evaluator
from acutance.engine.soap import SOAP
from acutance.inference.evaluation import ScoredLoader
from acutance.media.raw_format import RawFormat
from acutance.metrics.per_picture import MeanLoss, MeanValues, metrics_of
from acutance.metrics.scores import MS_SSIM_SIDE
from acutance.networks import HyTIP
from acutance.networks.hytip.cost import describe_macs
from acutance.recipes.hytip import HytipRecipe
from acutance.recipes.shapes import largest_patch
from acutance.runs.codec_phases import check_phases
from acutance.runs.run import Data, Run
from acutance.tasks import VideoCoding
from acutance.tasks.image import Loss
from acutance.weights import load_codec


def load_clips(recipe: HytipRecipe, cache_bytes: int) -> Data:
    check_phases(recipe)
    stated = RawFormat.from_recipe(recipe)
    find = partial(find_videos, folders=recipe.folders, stated=stated)
    splits, largest = choose_splits(recipe, find, val_frames=recipe.val_frames), largest_patch(recipe.shapes)
    clips = CodecClips(splits.train, recipe.frames, largest.patch, cache_bytes, phase=largest.phase)
    length = recipe.val_frames or FRAMES_OF_A_PHOTOGRAPH
    validation = VideoLoader(_as_videos(splits.validation, length), 1, 0, recipe.val_frames, recipe.val_crop)
    test = VideoLoader(_as_videos(splits.test, length), 1, 0)
    if recipe.distortion == "ms-ssim":
        _require_five_scales(validation.sizes() | test.sizes())
    report = splits.report + validation.cuts()
    return Data(clips, validation if splits.validation else None, test if splits.test else None, report)


def _require_five_scales(sizes: Mapping[str, tuple[int, int]]) -> None:
    problems.report(
        f"--distortion ms-ssim needs frames of {MS_SSIM_SIDE} pixels a side or more. Remove these:",
        (f"{name}: {size[1]}x{size[0]}" for name, size in sizes.items() if min(size) < MS_SSIM_SIDE),
    )


def _as_videos(scenes: Sequence[Scene], length: int) -> list[Scene]:
    """A video is its own input. A photograph is filmed for `length` frames."""
    videos = [FilmedFrames(scene.sharp, scene.name, length) if scene.is_photograph else scene.sharp for scene in scenes]
    return [replace(scene, sharp=video, blurred=video) for scene, video in zip(scenes, videos, strict=True)]


def create_task(recipe: HytipRecipe, network: HyTIP, **more_losses: Loss) -> VideoCoding:
    return VideoCoding(
        network,
        distortion=recipe.distortion,
        lambdas=recipe.lambda_range,
        intra_period=recipe.intra_period,
        val_qualities=recipe.val_qualities,
        more_losses=more_losses,
    )


def create_phased_trainer(run: Run[HytipRecipe], task: VideoCoding) -> Engine:
    recipe = run.recipe
    build = partial(SOAP, renew_every=30) if recipe.optimizer == "soap" else partial(torch.optim.Adam, fused=True)
    optimizer = partial(build, lr=recipe.lr)
    trainer = run.create_trainer(task, optimizer(list(task.modules.parameters())))
    phases = []
    for number, stage in enumerate(recipe.stages, 1):
        clips = run.data.train.for_phase(stage.frames, stage.patch, stage.share)
        decay = handlers.milestones(stage.milestones, recipe.schedule.factor)
        phase = handlers.Phase(
            f"{stage.name or number} (clips of {1 + stage.frames}, patch {stage.patch}, batch {stage.batch})",
            round(stage.length),
            loader=run.training_loader(clips, stage.batch),
            learn=[f"network.{name}" for name in stage.learn] or None,
            freeze=[f"network.{name}" for name in stage.freeze],
            optimizer=optimizer if stage.fresh_optimizer else None,
            lr=stage.lr,
            schedule=handlers.warm_up(stage.warmup, then=decay),
            settings=stage.for_task(),
        )
        phases.append(phase)
    handlers.Phases(phases).attach(trainer)
    return trainer


class CodecRun(Run[HytipRecipe]):
    def _describe_compute(self, network: Any) -> str:
        return describe_macs(network)

    def _score_input(self, loader: ScoredLoader) -> None:
        return None

    def _score_best(self, loader: ScoredLoader) -> dict[str, Any]:
        metrics = {**metrics_of(self.scorer), "loss": MeanLoss(), "values": MeanValues()}
        task = create_task(self.recipe, load_codec(self.folder.path))
        evaluator = create_evaluator(task, metrics, device=self.device)
        self.save_results("test", evaluator)
        scores = evaluator.run(iter(loader)).metrics
        return {name: scores[name] for name in (*self.scorer.metrics, "loss", "bpp")}
