"""Finding what a codec trains on or is scored on: videos as they are, with no damaged side."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from acutance.data.frames import VideoFrames
from acutance.data.layouts.finding import BUILT_IN, DataSet, find_data, is_bvi
from acutance.data.layouts.names import classify, same_spelling
from acutance.data.layouts.septuplets import find_septuplets
from acutance.data.scene import Scene
from acutance.data.survey import Survey
from acutance.errors import UserError
from acutance.media.raw_format import NOTHING_STATED, RawFormat
from acutance.media.raw_video import RAW_SUFFIXES
from acutance.media.walk import walk
from acutance.problems import UNREADABLE


def find_videos(
    path: str,
    folders: str = "auto",
    stated: RawFormat = NOTHING_STATED,
    inputs: str | None = None,
    survey: Survey | None = None,
) -> DataSet:
    """The scenes of Vimeo-90k, BVI-DVC, raw YUV, or the ground truth of anything that `find_data` reads.

    Args:
        folders: what a folder of images is: `auto`, `videos` or `photographs`.
        stated: what the user says of raw files, and of any video's colour.
    """
    if inputs is not None:
        raise UserError(f"A codec takes videos as they are, and has no use for {inputs}. Leave out --inputs.")
    if path == BUILT_IN:
        return DataSet(
            "scikit-image's bundled photographs, filmed by a simulated camera", find_data(path, survey=survey).splits
        )
    root = Path(path)
    with Survey.raised_together(survey) as survey:
        parts = [clips] if (clips := find_septuplets(root, survey.headers)) else _parts(root, folders, stated, survey)
    splits: dict[str, list[Scene]] = defaultdict(list)
    for part in parts:
        for split, scenes in part.splits.items():
            splits[split] += [p for scene in scenes for p in scene.images()] if folders == "photographs" else scenes
    layout = ", and ".join(part.layout for part in parts)
    return DataSet(layout, {split: _told_apart(scenes) for split, scenes in splits.items()})


def holds_raw_video(path: Path) -> bool:
    return any(_is_raw(file) for folder in walk(path) for file in folder.files) if path.is_dir() else _is_raw(path)


def _parts(root: Path, folders: str, stated: RawFormat, survey: Survey) -> list[DataSet]:
    if not root.is_dir():
        return [
            _raw(root.parent, [root], stated, survey) if _is_raw(root) else _sharp_side(root, folders, stated, survey)
        ]
    listing = list(walk(root, skip_runs=True))
    raw = [file for folder in listing for file in folder.files if _is_raw(file)]
    parts = [_raw(root, raw, stated, survey)] if raw else []
    if not raw or any(folder.images or folder.videos or folder.is_database for folder in listing):
        if folders == "auto" and is_bvi(image.stem for folder in listing for image in folder.images):
            parts.append(replace(_sharp_side(root, "videos", stated, survey), layout="frame folders as in BVI-DVC"))
        else:
            parts.append(_sharp_side(root, folders, stated, survey))
    return parts


def _is_raw(file: Path) -> bool:
    return file.suffix.lower() in RAW_SUFFIXES


def _raw(root: Path, files: list[Path], stated: RawFormat, survey: Survey) -> DataSet:
    splits: dict[str, list[Scene]] = defaultdict(list)
    readings = set()
    for file in files:
        place, frames = classify(file.parent.relative_to(root).parts), VideoFrames(file, stated, headers=survey.headers)
        splits[place.split].append(Scene(f"{place.name}/{same_spelling(file.stem)}".lstrip("/"), frames))
        with survey.attempt(UNREADABLE):
            readings.add(f"{frames.file.pixel_format} in {frames.file.colour}")
    return DataSet(f"raw YUV, read as {' or '.join(sorted(readings))}", splits)


def _sharp_side(root: Path, folders: str, stated: RawFormat, survey: Survey) -> DataSet:
    # Absolute, so that a folder named "builtin" is read as a folder.
    data = find_data(
        str(root.absolute() if root == Path(BUILT_IN) else root),
        folders=folders,
        scale=None,
        stills=folders != "videos",
        survey=survey,
    )
    is_paired = any(scene.input is not None for scenes in data.splits.values() for scene in scenes)

    def sharp(scene: Scene) -> Scene:
        if isinstance(scene.target, VideoFrames) and (stated.matrix or stated.full_range is not None):
            return Scene(scene.name, VideoFrames(scene.target.path, stated, headers=survey.headers))
        return Scene(scene.label, scene.target)

    layout = f"the ground truth of {data.layout}" if is_paired else "videos or images as they are"
    return DataSet(layout, {split: list(map(sharp, scenes)) for split, scenes in data.splits.items()})


def _told_apart(scenes: list[Scene]) -> list[Scene]:
    """`clip.yuv` and `clip.mp4` keep their suffixes."""
    counts = Counter(scene.name for scene in scenes)
    return [
        replace(scene, name=scene.name + Path(scene.target.location).suffix) if counts[scene.name] > 1 else scene
        for scene in scenes
    ]
