import cv2
import numpy as np
import pytest
import skimage.data
import torch

from acutance.data.frames import VideoFrames
from acutance.media.pixels import to_tensor
from acutance.models.optical_flow import Grid, estimate_flow
from acutance.networks import MTU
from acutance.systems.vdblr.alignment import Alignment, ClipFlow
from support import SHARED, needs_shared, panning

MIDDLE = np.s_[..., 48:-48, 48:-48]


def grey(pixels):
    return to_tensor(pixels).mean(0)[None, None]


def window_of(frames):
    return torch.stack([to_tensor(frame) for frame in frames])[None]


@pytest.mark.parametrize(("x", "y", "degrees"), [(0.4, -0.3, 0), (-6.5, 2.25, 0), (24, -17, 0), (3, 1, 2)])
def test_a_known_motion_is_found_within_a_fraction_of_a_pixel(x, y, degrees):
    image = skimage.data.astronaut()[:301, 60:447]
    matrix = cv2.getRotationMatrix2D((190, 150), degrees, 1) + np.array([[0, 0, x], [0, 0, y]])
    moved = cv2.warpAffine(image, matrix, image.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    places = np.indices(image.shape[:2])[::-1]
    expected = np.einsum("ij,jhw->ihw", matrix[:, :2], places) + matrix[:, 2:, None] - places
    errors = np.linalg.norm(estimate_flow(grey(image), grey(moved))[0].numpy() - expected, axis=0)
    assert np.median(errors[MIDDLE]) < 0.2


@needs_shared
@pytest.mark.parametrize("name", ["gpmf_walk.mp4", "openh264_street.mp4", "vipe_dog.mp4"])
def test_real_frames_are_aligned_nearly_as_well_as_by_dis(name):
    frames = list(VideoFrames(SHARED / "data/train/videos" / name).read(range(20, 22)))
    first, second = map(grey, frames)
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    theirs = search.calc(*(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames), None)

    def psnr(flow):
        return -10 * (Grid(first).warp(second, flow, "bicubic") - first)[MIDDLE].square().mean().log10()

    ours = psnr(estimate_flow(first, second))
    assert ours > psnr(torch.tensor(theirs).permute(2, 0, 1)[None]) - 2.5
    assert ours > psnr(torch.zeros(1, 2, *first.shape[2:])) + 5


def test_neighbours_land_on_the_frame_and_what_they_lack_is_left_alone():
    window = window_of(panning(5, 96, 128, speed=5))
    alignment = Alignment.of(window)
    for neighbour, time in zip(alignment.neighbours, (1, 3, 0, 4), strict=True):
        assert neighbour.abs().mean() < 0.1 * (window[:, time] - window[:, 2]).abs().mean()
    assert not alignment.neighbours[1][..., :2].any()


@pytest.mark.parametrize("times", [(0, 0, 0, 1, 2), (0, 1, 2, 2, 2)])
def test_at_the_ends_of_a_video_the_motion_is_taken_from_the_other_side(times):
    frames = panning(3, 96, 128, speed=4)
    back, ahead, *_ = Alignment.of(window_of(frames[time] for time in times)).velocities
    assert (back[0, 0].median(), ahead[0, 0].median()) == pytest.approx((4, -4), abs=0.2)


def test_crops_that_follow_the_motion_are_aligned_as_whole_frames_are():
    frames = panning(5, 160, 224, speed=6)
    crops = window_of(frame[32:128, 72 - 5 * time : 168 - 5 * time] for time, frame in enumerate(frames))
    offsets = torch.tensor([[[72.0 - 5 * time, 32] for time in range(5)]])
    small = Alignment.of(crops, ClipFlow(crops).around(range(5)), offsets, margin=16)
    whole = Alignment.of(window_of(frames))
    assert torch.equal(small.frame, whole.frame[..., 48:112, 78:142])
    samples = (
        [sample - one.frame for sample in one.samples(one.source, one.grid.rows, *one.motion)] for one in (small, whole)
    )
    for ours, theirs in zip(*samples, strict=True):
        assert (ours - theirs[..., 48:112, 78:142]).abs().mean() < 0.1 * theirs.abs().mean()


@pytest.mark.parametrize("radius", [0, 1])
@torch.no_grad()
def test_an_aligned_network_starts_as_the_identity_and_then_uses_its_state(radius):
    torch.manual_seed(0)
    network, window = MTU(2, 4, 1, radius, align=True), window_of(panning(5))
    network.initialise("identity")
    result, state = network(window)
    assert torch.equal(result, window[:, 2])
    network.head.reset_parameters()
    usual, _ = network(window, state)
    assert not torch.allclose(network(window, (1 - state[0], *state[1:]))[0], usual)
    assert not torch.allclose(network(window, (*state[:2], 0 * state[2]))[0], usual)
