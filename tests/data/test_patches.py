import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import hsv2rgb, rgb2hsv

from acutance.data import Chain, HandheldCamera, Noise
from acutance.data.augment import NoisyInput, ScaleSaturation, flip_and_turn, shuffle_colours, vary_scene
from acutance.data.degradations import Bicubic, Box, CameraShake, GaussianNoise
from acutance.data.image_loader import ImageLoader
from acutance.data.layouts.finding import find_data
from acutance.data.patch_dataset import PatchDataset
from acutance.errors import UserError
from acutance.media.bicubic import downscale
from acutance.recipes.shake import Shake
from support import panning, photographs, save_frames, save_image, save_video

IMAGE = photographs(53, 67)[0]
GREY = np.full((200, 200, 3), 250, np.uint8)
SEEDS = st.integers(0, 10**6).map(np.random.default_rng)


@given(st.sampled_from([2, 3, 4, 8]), SEEDS)
def test_a_shrunk_patch_is_a_patch_of_the_shrunk_image(scale, rng):
    small = downscale(IMAGE, scale)
    top, left = (int(rng.choice([0, rng.integers(side - 3), side - 4])) for side in small.shape[:2])
    patch = Bicubic(scale)(IMAGE, Box(left * scale, top * scale, 4 * scale, 4 * scale), rng)
    np.testing.assert_array_equal(patch, small[top : top + 4, left : left + 4])


def sigmas_of(noise):
    draws = [noise(GREY, Box(0, 0, 100, 100), np.random.default_rng(seed)) for seed in range(60)]
    assert max(levels.max() for levels in draws) > 255
    return np.array([levels.std() for levels in draws])


def test_noise_is_unclipped_and_fixed_listed_or_ranged():
    np.testing.assert_allclose(sigmas_of(GaussianNoise([25])), 25, rtol=0.02)
    assert set(np.round(sigmas_of(GaussianNoise([15, 25, 50])) / 5) * 5) == {15, 25, 50}
    counts, _ = np.histogram(sigmas_of(GaussianNoise([0, 50], between=True)), 5, (0, 51))
    assert counts.sum() == 60
    assert counts.min() >= 5


@given(SEEDS)
def test_shake_blurs_over_its_speed_and_moves_nothing(rng):
    dot = np.zeros((41, 41, 3), np.uint8)
    dot[20, 20] = 255
    light = (CameraShake(8, 8)(dot, Box(5, 5, 31, 31), rng)[..., 0] / 255) ** 2.2
    rows, columns = np.indices(light.shape) - 15
    assert (light.sum(), (light * rows).sum(), (light * columns).sum()) == pytest.approx((1, 0, 0), abs=0.05)
    assert 1 < np.sqrt((light * (rows**2 + columns**2)).sum()) < 4


@given(SEEDS, st.sampled_from([2, 3]), st.booleans())
def test_paired_patches_stay_aligned_through_every_turn(tmp_path_factory, rng, scale, vary):
    root = tmp_path_factory.mktemp("pair")
    save_image(root / "LR/a.png", IMAGE[:12, :15])
    large = IMAGE[:13, :16].repeat(scale, 0).repeat(scale, 1)[:-1, :-1]
    save_image(root / "HR/a.png", large)
    scenes = find_data(str(root), scale=scale, stills=True).splits["all"]
    patches = PatchDataset(
        scenes, Bicubic(scale), 11, scale=scale, transforms=[flip_and_turn, shuffle_colours], vary=vary
    )
    source, target = patches.draw(0, rng)
    assert source.shape == (3, 11, 11)
    assert torch.equal(source.repeat_interleave(scale, 1).repeat_interleave(scale, 2), target)


@given(SEEDS, st.booleans())
def test_a_handheld_cameras_target_shows_the_view_that_it_blurred(rng, is_chained):
    camera = HandheldCamera(Shake(min_speed=0.5, max_speed=0.5, drift=1, noise=0))
    camera = Chain(camera, Noise(sigma=0)) if is_chained else camera
    blurred, target = camera.training_pair(IMAGE, Box(16, 10, 32, 32), rng)
    assert np.abs(blurred - target.astype(float)).mean() < 0.3 * np.abs(np.diff(target.astype(float), axis=0)).mean()


def test_magnified_crops_are_softer():
    def roughness(magnify):
        crops = [vary_scene([IMAGE], 10, 10, 24, np.random.default_rng(seed), magnify)[0] for seed in range(20)]
        assert {crop.shape for crop in crops} == {(72, 72, 3)}
        return np.abs(np.diff(np.array(crops, float), 2, axis=1)).mean()

    assert roughness(1) < 0.6 * roughness(0)


def test_natural_colours_keep_grey_grey_and_soften_only_chroma():
    speckles = np.random.default_rng(0).integers(90, 160, (200, 200, 3), np.uint8)

    def varied(image, seed, natural):
        return vary_scene([image], 60, 60, 24, np.random.default_rng(seed), 0, natural)[0].astype(float)

    def chroma_over_luma(natural):
        crops = np.array([varied(speckles, seed, natural) for seed in range(10)])
        return np.diff(crops[..., 0] - crops[..., 2]).std() / np.diff(crops @ [0.299, 0.587, 0.114]).std()

    assert chroma_over_luma(True) < 0.6 * chroma_over_luma(False)
    assert not np.ptp(varied(speckles[..., [0, 0, 0]], 0, True), axis=2).any()


def test_all_eight_symmetries_and_six_colour_orders_occur():
    rng, square = np.random.default_rng(0), IMAGE[:5, :5]
    for transform, count in ((flip_and_turn, 8), (shuffle_colours, 6)):
        assert len({transform(square, square, rng)[0].tobytes() for _ in range(100)}) == count


@given(st.integers(0, 1000))
def test_saturation_is_scikit_images_in_hsv(seed):
    hsv = rgb2hsv(IMAGE)
    hsv[..., 1] = np.minimum(1, hsv[..., 1] * np.random.default_rng(seed).uniform(0.5, 1.5))
    for ours in ScaleSaturation(0.5)(IMAGE, IMAGE, np.random.default_rng(seed)):
        np.testing.assert_allclose(ours, 255 * hsv2rgb(hsv), atol=0.01)


def test_sensor_noise_reaches_the_input_alone():
    grey, rng = GREY[:40, :40] // 2, np.random.default_rng(0)
    noisy = [NoisyInput(2)(grey, grey, rng) for _ in range(200)]
    assert all(target is grey for _, target in noisy)
    assert np.stack([source for source, _ in noisy]).std() == pytest.approx(2, rel=0.15)


def test_frames_of_videos_are_images_and_can_be_grey(tmp_path):
    save_video(tmp_path / "film.mp4", panning(4))
    save_frames(tmp_path / "frames", panning(3))
    scenes, clean = find_data(str(tmp_path), stills=True).splits["all"], GaussianNoise([0])
    patches = PatchDataset(scenes, clean, 32, channels=1)
    assert len(patches) == 7
    for index in range(7):
        source, target = patches.draw(index, np.random.default_rng(0))
        assert source.shape == (1, 32, 32)
        assert torch.equal(source, target)
    assert len({batch["names"][0] for batch in ImageLoader(scenes, clean)}) == 7
    with pytest.raises(UserError, match=r"(?s)lower --patch to 48 or less.*film.mp4 is 64x48"):
        patches.with_patch(56)


def test_three_processes_share_a_videos_frames_without_a_gap(tmp_path, monkeypatch):
    scenes = find_data(str(save_video(tmp_path / "film.mp4", panning(8)))).splits["all"]
    loader = ImageLoader(scenes, GaussianNoise([5]))
    whole = [(batch["names"], batch["input"].sum()) for batch in loader]
    monkeypatch.setattr("ignite.distributed.get_world_size", lambda: 3)
    for rank in range(3):
        monkeypatch.setattr("ignite.distributed.get_rank", lambda rank=rank: rank)
        assert [(batch["names"], batch["input"].sum()) for batch in loader] == whole[rank::3]
    assert len(whole) == 8


def test_validation_noise_is_the_same_every_time_and_differs_between_images(tmp_path):
    for name in "ab":
        save_image(tmp_path / f"{name}.png", IMAGE)
    scenes = find_data(str(tmp_path)).splits["all"]
    (a, b), (b_alone,) = (
        [batch["input"] for batch in ImageLoader(part, GaussianNoise([25]))] for part in (scenes, scenes[1:])
    )
    assert torch.equal(b, b_alone)
    assert not torch.equal(a, b)
