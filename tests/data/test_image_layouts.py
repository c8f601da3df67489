from functools import partial

import numpy as np
import pytest

from acutance.data import Survey
from acutance.data.degradations import Bicubic
from acutance.data.image_loader import ImageLoader
from acutance.data.layouts.finding import find_data
from acutance.data.layouts.splits import choose_splits
from acutance.errors import UserError
from acutance.media.bicubic import downscale
from acutance.systems.d2csr.recipe import D2csrRecipe
from support import SHARED, needs_shared, panning, photographs, save_frames, save_image

SHARP = [image[: 40 + 3 * index] for index, image in enumerate(photographs())]


def save_pairs(root, sharp, small, names=("1", "2", "10"), scales=(2, 3)):
    for name, image in zip(names, SHARP, strict=True):
        for scale in scales:
            save_image(root / sharp.format(name=name, scale=scale), image)
            save_image(root / small.format(name=name, scale=scale), downscale(image, scale))


def assert_true_pairs(path, scale, split="all"):
    scenes = find_data(str(path), scale=scale, stills=True).splits[split]
    assert all(scene.input is not None for scene in scenes)
    batches = list(ImageLoader(scenes, Bicubic(scale), scale=scale))
    assert len({batch["names"][0] for batch in batches}) == 3
    for batch in batches:
        np.testing.assert_array_equal(batch["input"][0, 0], downscale(batch["target"][0].numpy(), scale))


@pytest.mark.parametrize(
    ("sharp", "small", "split"),
    [
        ("HR/{name}.png", "LR_bicubic/X{scale}/{name}x{scale}.png", "all"),
        ("DIV2K_valid_HR/{name}.png", "DIV2K_valid_LR_bicubic/X{scale}/{name}x{scale}.png", "val"),
        ("GTmod12/{name}.png", "LRbicx{scale}/{name}.PNG", "all"),
        ("gt/{name}.png", "lq/{name}_x{scale}.png", "all"),
        ("Canon/Train/{scale}/Canon_{name}_HR.png", "Canon/Train/{scale}/Canon_{name}_LR{scale}.png", "train"),
        ("HR/a{name}_HR.png", "LR/a{name}_LR{scale}.png", "all"),
    ],
)
def test_super_resolution_sets_as_downloaded(tmp_path, sharp, small, split):
    save_pairs(tmp_path, sharp, small)
    for scale in (2, 3):
        assert_true_pairs(tmp_path, scale, split)
    with pytest.raises(UserError, match="at x2, x3, and the network's scale is 4"):
        find_data(str(tmp_path), scale=4, stills=True)
    assert "its ground truth only" in find_data(str(tmp_path), stills=True).layout


def test_the_small_copies_in_a_whole_reds_download_are_passed_over(tmp_path):
    for side in ("train_blur", "train_sharp"):
        save_frames(tmp_path / side / "000", panning(3))
        save_frames(tmp_path / f"{side}_bicubic/X4/000", [downscale(frame, 4) for frame in panning(3)])
    (scene,) = find_data(str(tmp_path)).splits["train"]
    assert scene.target.size == scene.input.size == (48, 64)


def test_a_name_that_only_looks_like_a_scale(tmp_path):
    save_pairs(tmp_path, "HR/{name}.png", "LR/{name}.png", names=("box2", "box3", "bo"), scales=[2])
    assert_true_pairs(tmp_path, 2)
    with pytest.raises(UserError, match=r"(?s)bo.png is 32x23, but .*bo.png is 64x46, which is not 4 times that"):
        find_data(str(tmp_path), scale=4, stills=True)


LINES = "small/a.png large/a.png\nsmall/b.png large/b.png\n'small/c d.png' \"large/c d.png\"\n"


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        ("\n# pairs\n" + LINES + "  \n").replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.replace("g l", "g \t l").replace("' ", "'\t").strip().encode(),
        LINES.replace("' \"", "\t").replace("'", "").replace('"', "").replace("/", "\\").encode(),
        LINES.replace("small/", "./large/../small/").replace("g l", "g   l").encode(),
        LINES.replace("g l", "g,l").replace("' ", "',").replace("'", '"').encode(),
        LINES.replace("g l", "g; l").replace("' \"", ";").replace("'", "").replace('"', "").encode(),
        b'sep=,\nsmall/a.png,large/a.png,\n,,\nsmall/b.png,large/b.png,\nsmall/c d.png,large/c d.png,\n"",""\n',
        b";;\n;small/a.png;large/a.png\n;small/b.png;large/b.png\n;small/c d.png;large/c d.png\n",
    ],
)
def test_a_list_file_as_people_save_it(tmp_path, content):
    save_pairs(tmp_path, "large/{name}.png", "small/{name}.png", names=("a", "b", "c d"), scales=[2])
    (tmp_path / "pairs.txt").write_bytes(content)
    assert_true_pairs(tmp_path / "pairs.txt", 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            b"small/a.png large/a.png\nsmall/c d.png large/c d.png\nsmall/z.png large/a.png",
            "line 2 holds 4.*line 3: there is no file",
        ),
        (b"small/a.png,large/a.png\nsmall/b.png,large/z.png", r"line 2: there is no file \S*large/z.png$"),
        (b"small/a.png;large/a.png\nsmall/z.png;large/b.png", r"line 2: there is no file \S*small/z.png$"),
        (b"small/a.png,large/a.png\nsmall/c d.png,", "line 2 holds 1 path, not 2$"),
        (b"small/a.png,large/a.png,large/z.png", "line 1 holds 3 paths, not 2"),
        (b"large/a.png large/a.png", "RealSR's first version"),
        (LINES.encode("utf-16"), "Save it as UTF-8"),
        (LINES.encode("utf-16-le"), "names no pairs"),
        (b"\n", "names no pairs"),
    ],
)
def test_a_list_files_problems_are_named_together(tmp_path, content, message):
    save_pairs(tmp_path, "large/{name}.png", "small/{name}.png", names=("a", "b", "c d"), scales=[2])
    (tmp_path / "pairs.txt").write_bytes(content)
    with pytest.raises(UserError, match=f"(?s){message}"):
        find_data(str(tmp_path / "pairs.txt"), scale=2, stills=True)


def test_a_list_whose_paths_tell_nothing_takes_the_smaller_image_as_the_input(tmp_path):
    save_pairs(tmp_path, "large/{name}.png", "small/{name}.png", names=("a", "b", "c"), scales=[2])
    (tmp_path / "pairs.txt").write_text("\n".join(f"large/{name}.png small/{name}.png" for name in "abc"))
    assert_true_pairs(tmp_path / "pairs.txt", 2)
    assert "ground truth first" in find_data(str(tmp_path / "pairs.txt"), scale=2).layout


@pytest.mark.parametrize(("stored", "written"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")])
def test_a_list_may_spell_accents_in_the_other_way(tmp_path, stored, written):
    save_pairs(tmp_path, "large/{name}.png", "small/{name}.png", names=("a", "b", stored), scales=[2])
    (tmp_path / "pairs.txt").write_text(LINES.replace("c d", written), encoding="utf-8")
    assert_true_pairs(tmp_path / "pairs.txt", 2)


@pytest.mark.parametrize("scale", [2, 4])
def test_realsrs_first_version_is_explained(tmp_path, scale):
    for name in ("Nikon_001_HR.png", "Nikon_001_LR4.png"):
        save_image(tmp_path / name, SHARP[0])
    with pytest.raises(UserError, match=r"have the same size, 64x40.*RealSR's first version"):
        find_data(str(tmp_path), scale=scale, stills=True)


@needs_shared
def test_a_real_pair_of_realsrs_first_version():
    with pytest.raises(UserError, match="RealSR's first version"):
        find_data(str(SHARED / "data/realsr"), scale=4, stills=True)


def test_videos_are_held_out_whole_and_images_one_by_one(tmp_path):
    save_pairs(tmp_path / "images", "HR/{name}.png", "LR/{name}.png", scales=[2])
    for video in "ab":
        save_frames(tmp_path / "videos/HR" / video, panning(5))
        save_frames(tmp_path / "videos/LR" / video, [downscale(frame, 2) for frame in panning(5)])
    for name, frames in (("images", 1), ("videos", 5)):
        splits = choose_splits(
            D2csrRecipe(data=str(tmp_path / name)), Survey(), partial(find_data, scale=2, stills=True)
        )
        (held_out,) = splits.validation
        assert len(held_out.span) == frames
        assert held_out.label not in [scene.label for scene in splits.train]
