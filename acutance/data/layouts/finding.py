"""Recognising a dataset as it was downloaded.

One rule covers DVD, GoPro, REDS, DIV2K, RealSR and sibling folders: words in a path give its split, its side and its
scale, and the two sides are paired by what remains of the path, then by frame name. `other_layouts` has the rest.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import skimage

from acutance.console import say_once
from acutance.data.frames import ImageFrames, LmdbFrames, VideoFrames
from acutance.data.headers import NO_MEMORY, Headers
from acutance.data.layouts.list_file import LIST_SUFFIXES, read_list
from acutance.data.layouts.names import DEGRADED, SHARP, SPLITS, Place, classify, same_spelling, side_in_stem
from acutance.data.layouts.other_layouts import best_reading, named_sides
from acutance.data.layouts.pairing import Entry, check_pairs, pair_up, with_scales_from_stems
from acutance.data.layouts.septuplets import find_septuplets
from acutance.data.layouts.side_words import read_folders, read_stem
from acutance.data.layouts.unlabelled_pairs import refuse_if_it_looks_paired, shows_other_things
from acutance.data.scene import DataSet, Scene, looks_like_video
from acutance.data.survey import Survey
from acutance.errors import UserError
from acutance.media.image_reader import IMAGE_SUFFIXES
from acutance.media.raw_format import NOTHING_STATED, RawFormat
from acutance.media.video_reader import VIDEO_SUFFIXES
from acutance.media.walk import walk_or_file
from acutance.problems import Problems

BUILT_IN = "builtin"
TARGET_FIRST = ", which names the ground truth first"
_BVI_FRAME = re.compile(r"Frame_[0-9]+")
# Only files inside scikit-image's wheel, so nothing is downloaded.
_BUILT_IN_SPLITS = {
    "train": "motorcycle_left.png motorcycle_right.png chelsea.png rocket.jpg ihc.png camera.png coins.png brick.png "
    "grass.png gravel.png page.png text.png",
    "val": "astronaut.png coffee.png",
}


def find_data(
    path: str,
    *,
    inputs: str | None = None,
    blur_folder: str = "blur_gamma",
    folders: str = "auto",
    scale: int | None = 1,
    stills: bool = False,
    simulated: str = "blurred by a simulated camera",
    stated: RawFormat | None = None,
    check_sizes: bool = True,
    survey: Survey | None = None,
) -> DataSet:
    """The scenes of a folder, a video, an image, a list file, or `builtin`.

    Args:
        inputs: the degraded side, where `path` holds only the ground truth.
        blur_folder: picks where a video has several.
        folders: what a folder of sharp images is.
        scale: how many times smaller than its target an input must be. None accepts any.
        stills: for a network that takes single images. Numbered pairs are one video only if they look like one.
        simulated: how the layout's description says what becomes of ground truth alone.
        stated: what the user says of the videos. With it, raw YUV and a phone's image formats are found too.
        check_sizes: of all pairs. Training turns it off, and checks those that it uses.
        survey: takes the problems, which are otherwise raised.
    """
    headers = survey.headers if survey else NO_MEMORY
    if inputs is not None and path == BUILT_IN:
        raise UserError(f"--inputs names {inputs}, but no data is named as its ground truth. Add that folder.")
    if path == BUILT_IN:
        bundled = Path(skimage.__file__).parent / "data"
        splits = {
            split: [Scene(Path(name).stem, ImageFrames([bundled / name], None, headers)) for name in names.split()]
            for split, names in _BUILT_IN_SPLITS.items()
        }
        return DataSet(f"scikit-image's bundled photographs, {simulated}", splits)
    root = Path(path)
    for place in (root, Path(inputs or root)):
        if not place.exists():
            raise UserError(f"{place} does not exist. Name a dataset's folder, a list file, or a video.")
    # Without its lists, Vimeo-90k is folders of frames like any others.
    if inputs is None and (septuplets := find_septuplets(root, headers, need_lists=True)) is not None:
        splits = septuplets.splits
        if folders == "photographs":
            splits = {split: [one for clip in clips for one in clip.images()] for split, clips in splits.items()}
        return DataSet(f"{septuplets.layout}, {simulated}", splits)
    with Survey.raised_together(survey) as survey:
        if inputs is not None:
            data = _find_in_two(root, Path(inputs), scale, stills, stated, survey)
        elif root.is_file() and root.suffix.lower() in LIST_SUFFIXES:
            scenes, is_turned = read_list(root, survey)
            data = DataSet(f"a list of pairs{TARGET_FIRST * is_turned}", {"all": scenes})
        else:
            data = _find_in_tree(root, blur_folder, folders, scale, stills, simulated, stated, survey)
        if check_sizes and scale is not None:
            check_pairs(
                [one for split in data.splits.values() for one in split if one.input is not None], scale, survey
            )
    return data


def is_bvi(stems: Iterable[str]) -> bool:
    """BVI-DVC is known by its frames' names, since its fast motion need not look like video."""
    return {bool(_BVI_FRAME.fullmatch(stem)) for stem in stems} == {True}


def _find_in_tree(
    root: Path,
    blur_folder: str,
    folders: str,
    scale: int | None,
    stills: bool,
    simulated: str,
    stated: RawFormat | None,
    survey: Survey,
) -> DataSet:
    as_listed = _listed(root, stated, survey.headers)
    plain = [part for entry in as_listed for part in _sides_by_stem(entry)] if stills or scale is None else as_listed
    entries = with_scales_from_stems(best_reading(root, plain, as_listed))
    degraded = [entry.place for entry in entries if entry.place.side in DEGRADED]
    sharp = [entry for entry in entries if entry.place.side in SHARP]
    if degraded and not sharp:
        raise UserError(
            f"{root} holds blurred frames but no sharp ones (in folders named {', '.join(SHARP)}). Name the folder "
            "that holds both, or name the ground truth as the data and this side with --inputs. "
            "To restore frames that have no ground truth, use `acutance restore`."
        )
    # To a network that keeps the size, a super-resolution set offers its ground truth.
    if degraded and not (scale == 1 and all(place.scale for place in degraded)):
        pairs = pair_up(root, entries, blur_folder, scale, stills, survey)
        kind = "LMDB pairs" if any(entry.is_in_database for entry in entries) else "pairs"
        data = DataSet(f"{kind} of {', '.join(sorted(pairs.sides))}", pairs.splits)
        # Words such as `rain` and `clear` may only sort photographs.
        if not any(entry.word for entry in entries) or not shows_other_things(data.first_of(*data.splits)):
            _say_unused(entries)
            return data
        if folders == "auto":
            say_once(
                f"Warning: {root} is read as {data.layout}, but their first images look unrelated. If all of it is "
                "ground truth, add --folders photographs or --folders videos."
            )
            return data
        entries, degraded = as_listed, []
    _refuse_degraded_side(root.resolve())
    kind = "its ground truth only" if degraded else "ground truth only"
    images = (entry.frames for entry in entries if isinstance(entry.frames, ImageFrames))
    if folders == "auto" and not degraded and is_bvi(name for frames in images for name in frames.names):
        folders, kind = "videos", "frame folders as in BVI-DVC"
    if folders == "auto" and not degraded:
        refuse_if_it_looks_paired(root, as_listed)
    scenes: dict[str, list[Scene]] = defaultdict(list)
    for entry in sharp if degraded else entries:
        scenes[entry.place.split] += _sharp_scenes(entry, folders, survey)
    return DataSet(f"{kind}, {simulated}", dict(scenes))


def _say_unused(entries: Sequence[Entry]) -> None:
    if unused := [entry.frames.location for entry in entries if entry.place.side is None]:
        say_once(
            f"Note: only pairs are used, and not {unused[0]}{f' or {len(unused) - 1:,} more such' * (len(unused) > 1)}."
        )


def _find_in_two(
    root: Path, inputs: Path, scale: int | None, stills: bool, stated: RawFormat | None, survey: Survey
) -> DataSet:
    if inputs.samefile(root):
        raise UserError(f"--inputs {inputs} is the ground truth itself. For pairs in one folder, give a list file.")
    targets, degraded = _listed(root, stated, survey.headers, inputs), _listed(inputs, stated, survey.headers, root)
    entries = with_scales_from_stems(named_sides(targets, degraded, (root, inputs)))
    return DataSet(f"pairs with the inputs in {inputs}", pair_up(root, entries, "input", scale, stills, survey).splits)


def _refuse_degraded_side(root: Path) -> None:
    """One level too deep into a paired dataset, degraded frames would pass for sharp ones."""
    for folder in (root, root.parent):
        plain, wide = classify([folder.name]).side, read_folders([folder.name]).place
        if wide.side is None or wide.side in SHARP or not os.access(folder.parent, os.R_OK):
            continue
        for beside in folder.parent.iterdir():
            other = read_folders([beside.name]).place
            # A `data` beside `labels` is a side only if they share names.
            is_partner = (
                other.side in SHARP
                and other.name == wide.name
                and _has_partner(root, beside / root.relative_to(folder))
            )
            if is_partner or (plain in DEGRADED and classify([beside.name]).side in SHARP):
                side = {"lr": "low-resolution", "input": "degraded"}.get(wide.side, "blurred")
                raise UserError(
                    f"{root} is the {side} side of a dataset. Name {folder.parent}, which holds both sides."
                )


def _has_partner(inputs: Path, targets: Path) -> bool:
    """For the first image or video in `inputs`, at the same place under `targets`."""
    files = (file for folder in walk_or_file(inputs) for file in folder.images + folder.videos)
    if (first := next(files, None)) is None:
        return False
    beside = (targets / first.relative_to(inputs)).parent.glob(f"*{first.suffix}")
    return any(read_stem(file.stem)[2] == read_stem(first.stem)[2] for file in beside)


def _listed(root: Path, stated: RawFormat | None, headers: Headers, without: Path | None = None) -> list[Entry]:
    if not (entries := list(_entries(root, stated, headers, without))):
        raise UserError(
            f"{root} holds no images or videos ({' '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)}), and is no .txt list."
        )
    return entries


def _entries(root: Path, stated: RawFormat | None, headers: Headers, without: Path | None) -> Iterator[Entry]:
    """`without` is the other side's folder, which may lie within `root`."""
    is_nested = without is not None and without.resolve().is_relative_to(root.resolve())
    for folder in walk_or_file(root, skip_runs=True):
        parts = folder.path.relative_to(root).parts
        images, videos = (folder.images, folder.videos) if stated is None else folder.all_media()
        if "qualitative_datasets" in parts:
            continue  # DVD's videos without ground truth
        if without and is_nested and folder.path.resolve().is_relative_to(without.resolve()):
            continue
        place = classify(parts)
        if folder.is_database and root.is_dir():
            yield from _in_database(folder.path, classify(parts[:-1]).split, headers)
        if images:
            yield Entry(place, ImageFrames(images, None, headers))
        for video in videos:
            name = f"{place.name}/{same_spelling(video.stem)}".lstrip("/")
            yield Entry(
                place._replace(name=name), VideoFrames(video, stated or NOTHING_STATED, stated is not None, headers)
            )


def _in_database(path: Path, split: str, headers: Headers) -> Iterator[Entry]:
    words = re.split(r"[\W_]+", path.name.lower().replace("with_val", ""))
    split = next((SPLITS[word] for word in words if word in SPLITS), split)
    told = read_folders([path.name]).place
    for name, frames in LmdbFrames.videos(path, headers).items():
        yield Entry(Place(split, "sharp" if told.side in SHARP else "blur", name, told.scale), frames)


def _sides_by_stem(entry: Entry) -> list[Entry]:
    """The entry as it is, unless the stems tell two sides apart or repeat the side that their folder names."""
    if not isinstance(entry.frames, ImageFrames):
        return [entry]
    place, by_side = entry.place, defaultdict[tuple[str | None, int | None], list[tuple[str, str]]](list)
    for file, name in zip(entry.frames.files, entry.frames.names, strict=True):
        if marked := side_in_stem(name):
            by_side[marked.side, marked.scale or place.scale].append((file, marked.name))
    sides = {side for side, _ in by_side}
    if sides != ({"hr", "lr"} if place.side is None else {place.side}):
        return [entry]
    if place.side is not None and sum(map(len, by_side.values())) < len(entry.frames):
        return [entry]
    return [
        Entry(place._replace(side=side, scale=scale), entry.frames.with_files(*zip(*named, strict=True)))
        for (side, scale), named in by_side.items()
    ]


def _sharp_scenes(entry: Entry, folders: str, problems: Problems) -> list[Scene]:
    name, frames = entry.place.name, entry.frames
    if (
        not isinstance(frames, ImageFrames)
        or folders == "videos"
        or (folders == "auto" and looks_like_video(frames, problems))
    ):
        return [Scene(name, frames)]
    photographs = (frames.with_files([file]) for file in frames.files)
    return [Scene(f"{name}/{one.names[0]}".lstrip("/"), one) for one in photographs]
