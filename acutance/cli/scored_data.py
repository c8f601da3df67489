"""The data that `evaluate` scores a network on."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acutance.cli.saved_results import older_results
from acutance.cli.scores import say_assumptions
from acutance.console import say
from acutance.data.degradations import Bicubic, CameraShake, Degradation, GaussianNoise
from acutance.data.layouts import BUILT_IN, find_data
from acutance.data.scene import summarise
from acutance.data.splits import SCORED_SPLITS
from acutance.data.stills import StillLoader
from acutance.data.videos import VideoLoader
from acutance.errors import UserError
from acutance.inference.evaluation import ScoredLoader
from acutance.media.raw_format import RawFormat
from acutance.networks import RestorationNetwork
from acutance.recipes.shake import CameraSpeeds

_LATER_FLAGS = ("size", "pix_fmt", "matrix", "range", "tile", "overlap", "memory")


@dataclass(frozen=True)
class ScoredData:
    loader: ScoredLoader
    description: str
    """What is scored, with the layout and any simulated damage."""
    conditions: dict[str, Any]
    """The same as plain values, by which stored scores are found again."""
    older_results: list[Path]


def scored_data(flags: Namespace, network: RestorationNetwork) -> ScoredData:
    degradation, is_video_model = _degradation(flags, network), network.window > 1
    data = find_data(
        flags.data,
        inputs=flags.inputs,
        blur_folder=flags.blur_folder,
        folders=flags.folders,
        scale=network.scale,
        stills=not is_video_model,
        simulated=str(degradation),
        stated=RawFormat.from_flags(flags),
    )
    scenes = data.first_of(*SCORED_SPLITS)[: flags.limit]
    older = [] if flags.save is None else older_results(data, scenes, flags, [flags.save])
    is_simulated = any(scene.blurred is None for scene in scenes)
    if not is_simulated and (flags.sigma is not None or flags.shake is not None):
        say("Note: --sigma and --shake are for sharp-only data. These pairs are scored as they are.")
    say_assumptions(side for scene in scenes for side in (scene.blurred, scene.sharp))
    loader: ScoredLoader
    if is_video_model:
        assert isinstance(degradation, CameraShake)
        loader = VideoLoader(scenes, network.window, degradation.max_speed, as_stored=True, scene_cuts=flags.scene_cuts)
    else:
        loader = StillLoader(scenes, degradation, scale=network.scale, channels=network.channels, as_stored=True)
    split = next(split for split in SCORED_SPLITS if split in data.splits)
    description = f"{summarise(scenes)}{'' if split == 'all' else f' of the {split} split'} ({data.layout})"
    description += ", in grey since the model takes no colour" * (network.channels == 1)
    conditions = {
        "data": flags.data if flags.data == BUILT_IN else str(Path(flags.data).resolve()),
        "frames": sum(len(scene.span) for scene in scenes),
        "simulated": vars(degradation) if is_simulated else None,
        "blur_folder": flags.blur_folder,
        "folders": flags.folders,
        # Only where given, so that the scores of earlier releases are found.
        **{name: str(value) for name in _LATER_FLAGS if (value := getattr(flags, name)) is not None},
        **({} if flags.inputs is None else {"inputs": str(Path(flags.inputs).resolve())}),
        **({} if flags.scene_cuts else {"scene_cuts": False}),
    }
    return ScoredData(loader, description, conditions, older)


def _degradation(flags: Namespace, network: RestorationNetwork) -> Degradation:
    """For data that has only a sharp side: what the flags say, or else what the model was trained for."""
    asked = {name: value for name in ("sigma", "shake") if (value := getattr(flags, name)) is not None}
    if network.scale > 1:
        if asked:
            raise UserError(f"--{next(iter(asked))} is not for a network that enlarges. Its inputs are only shrunk.")
        return Bicubic(network.scale)
    damage = asked or network.trained_for
    if "sigma" not in damage:
        speed = damage.get("shake", CameraSpeeds().val_speed)
        return CameraShake(speed, speed)
    if network.window > 1:
        raise UserError(
            "--sigma is for networks that take single pictures. A video model's inputs are blurred: --shake."
        )
    return GaussianNoise([damage["sigma"]])
