import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from acutance.data import HandheldCamera, Noise
from acutance.data.clip_dataset import ClipDataset
from acutance.data.layouts.finding import find_data
from acutance.data.simulator.flat import CameraPath, film
from acutance.data.video_loader import VideoLoader
from acutance.errors import UserError
from acutance.models.chunks import windows
from acutance.recipes.shake import Shake
from acutance.systems.vdblr.clips import DeblurringClips, estimate_flow
from support import panning, save_frames, save_video


def clips(path, split="all", patch=32, **options):
    return DeblurringClips(
        find_data(str(path)).splits[split],
        HandheldCamera(Shake()),
        frames=3,
        patch=patch,
        **{"teacher": True} | options,
    )


@given(st.integers(0, 2**32), st.floats(0, 30), st.integers(0, 10**5))
def test_blur_keeps_brightness_and_position(seed, speed, frame):
    path = CameraPath(np.random.default_rng(seed), speed, 0.8)
    kernel = path.kernel(frame)
    assert kernel.sum() == pytest.approx(1, abs=1e-5)
    centre = [(kernel * places).sum() for places in np.indices(kernel.shape)]
    assert centre == pytest.approx([side // 2 for side in kernel.shape], abs=1e-3)
    for gamma in (1, 2.2):
        blurred, _ = film(np.full((9, 9, 3), 77, np.uint8), path, frame, (0, 0, 8, 8), gamma)
        assert (blurred == 77).all()


@pytest.mark.parametrize("share", [0, 1])
def test_a_darkened_clip_gets_its_noise_at_full_strength(tmp_path, share):
    scenes = find_data(str(save_frames(tmp_path, [np.full((32, 32, 3), 200, np.uint8)] * 3))).splits["all"]
    dataset = ClipDataset(scenes, Noise(sigma=5), frames=3, patch=32, ahead=0, darken=share)
    sample = dataset.draw(0, np.random.default_rng(0))
    [level] = np.unique(sample["target"])
    assert 40 <= level <= 140 if share else level == 200
    assert sample["input"].std() == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("share", [0, 1])
def test_a_monochrome_clip_keeps_its_three_channels(tmp_path, share):
    frame = np.full((32, 32, 3), (200, 100, 50), np.uint8)
    scenes = find_data(str(save_frames(tmp_path, [frame] * 3))).splits["all"]
    dataset = ClipDataset(scenes, Noise(sigma=5), frames=3, patch=32, ahead=0, monochrome=share)
    target = dataset.draw(0, np.random.default_rng(0))["target"]
    assert target.shape == (3, 32, 32, 3)
    assert (target == (124 if share else frame)).all()


def test_a_faster_camera_blurs_more():
    def error(speed):
        path = CameraPath(np.random.default_rng(0), speed, 0.8)
        views = np.array([film(skimage.data.astronaut(), path, t, (150, 60, 99, 99)) for t in range(6)], float)
        return np.abs(views[:, 0] - views[:, 1]).mean()

    assert 0 == error(0) < error(2) < error(8)


@given(st.integers(0, 1000))
def test_exact_flow_leads_to_the_previous_frame(seed):
    sample = clips("builtin", "val", patch=64, augment=True).draw(seed % 2, np.random.default_rng(seed))
    assert sample["input"].shape == (5, 64, 64, 3)
    assert not sample["flow"][0].any()
    x, y = sample["flow"][2, :, 0, 0].astype(int)
    np.testing.assert_array_equal(
        sample["target"][2, 28:36, 28:36], sample["target"][1, 28 + y : 36 + y, 28 + x : 36 + x]
    )


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("side", [16, 20, 64, 68])
def test_estimated_flow_has_the_same_convention(side, coarse):
    flow = estimate_flow(panning(2, side, side, speed=2), coarse)
    assert flow.shape == (2, 2, side // 4, side // 4)
    assert np.median(flow[1], axis=(1, 2)) == pytest.approx([2, 0], abs=0.5)


def test_both_sides_of_a_pair_get_one_crop_and_turn(tmp_path):
    save_frames(tmp_path / "v/GT", panning(7))
    save_frames(tmp_path / "v/input", [255 - frame for frame in panning(7)])
    dataset = clips(tmp_path, patch=48)
    assert len(dataset) == 3
    directions = set()
    for seed in range(24):
        sample = dataset.draw(seed % 3, np.random.default_rng(seed))
        np.testing.assert_array_equal(255 - sample["input"][:3], sample["target"])
        directions.add(tuple(np.median(sample["flow"][1], axis=(1, 2)).round()))
    assert directions == {(2, 0), (-2, 0), (0, 2), (0, -2)}


def test_a_sample_does_not_depend_on_what_was_drawn_before(tmp_path):
    video = save_video(tmp_path / "v.mp4", panning(12))
    used, fresh = clips(video, cache_bytes=10**8), clips(video)
    used.draw(5, np.random.default_rng(9))
    np.testing.assert_equal(used.draw(4, np.random.default_rng(1)), fresh.draw(4, np.random.default_rng(1)))


def test_small_and_short_videos_are_named_together(tmp_path):
    save_video(tmp_path / "short.mp4", panning(2))
    save_frames(tmp_path / "small", panning(6, 30, 64))
    with pytest.raises(UserError, match=r"(?s)short.mp4 has 2 frames.*small is 64x30"):
        clips(tmp_path)


@given(st.integers(0, 9), st.sampled_from([1, 3, 5, 7]))
def test_windows_clamp_to_the_video(length, size):
    offsets = range(-(size // 2), size // 2 + 1)
    expected = [[min(max(t + d, 0), length - 1) for d in offsets] for t in range(length)]
    assert list(windows(iter(range(length)), size)) == expected


@given(st.integers(1, 20))
def test_each_video_goes_to_one_process(processes):
    scenes = find_data("builtin").splits["train"]
    shares = [VideoLoader(scenes, 5, None).share(rank, processes) for rank in range(processes)]
    assert sorted(scene.name for share in shares for scene in share) == sorted(scene.name for scene in scenes)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
