"""What a CPU computes in strips and fused operations is what plain torch computes on whole maps."""

from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

import acutance
from acutance.models import filters, fused, planes, strips, winograd
from acutance.models.lanes import in_lanes
from acutance.models.loading import load_network
from acutance.models.network import clip_of
from acutance.models.optical_flow import Grid
from acutance.networks import D2CSR, MTU, RecurrentFusion, Restormer
from support import panning

close = partial(torch.testing.assert_close, atol=2e-5, rtol=0)
sizes = st.tuples(st.integers(1, 12), st.integers(1, 6))


@contextmanager
def small_strips(values=2**9, threads=2, by_winograd=True):
    """Winograd's method serves all widths. Of 5 `threads`, all share each operation, and 2 or 3 are as many lanes."""
    before = torch.get_num_threads()
    with (
        patch.multiple(strips, LEAST_PIXELS=1, STRIP_VALUES=values),
        patch.multiple(winograd, _TILE_VALUES=max(values, 2**9), gains=lambda *_: by_winograd),
        torch.inference_mode(),
    ):
        torch.set_num_threads(threads)
        try:
            with in_lanes():
                yield
        finally:
            torch.set_num_threads(before)


def maps_of(channels, height, width, seed=0):
    values = torch.randn(1, height, width, channels, generator=torch.Generator().manual_seed(seed))
    return values.movedim(-1, 1)


@given(st.integers(1, 60), st.integers(0, 9), st.sampled_from([1, 2, 8]), st.integers(1, 2**12))
def test_strips_cover_each_row_once_and_see_their_reach(cells, reach, multiple, values):
    height = cells * multiple
    with small_strips(values):
        found = strips.strips_of((height, 4), reach, multiple, depth=4)
    assert [row for strip in found for row in range(strip.top, strip.bottom)] == list(range(height))
    for strip in found:
        assert 0 <= strip.start <= max(strip.top - reach, 0)
        assert height >= strip.stop >= min(strip.bottom + reach, height)
        assert not any(edge % multiple for edge in (strip.start, strip.top, strip.bottom, strip.stop))


@given(sizes)
def test_maps_and_results_of_other_heights_keep_their_rows(size):
    def work(fine, coarse):
        return F.avg_pool2d(fine, 2) + filters.smoothed(coarse), F.interpolate(fine, scale_factor=3)

    maps = maps_of(3, 4 * size[0], 2 * size[1]), maps_of(3, 2 * size[0], size[1])
    with small_strips():
        close(strips.in_strips(work, *maps, reach=2, multiple=2), work(*maps))


@given(
    sizes,
    st.sampled_from([1, 3, 5]),
    st.sampled_from([3, 8, 13]),
    st.booleans(),
    st.sampled_from([2**6, 2**20]),
    st.booleans(),
)
def test_fused_convolutions_are_their_plain_expressions(size, kernel, width, bias, values, by_winograd):
    torch.manual_seed(0)
    layer, first = (nn.Conv2d(width, width, side, padding=side // 2, bias=bias) for side in (kernel, 3))
    up, joint = nn.Conv2d(width, 4 * width, 1, bias=bias), nn.Conv2d(2 * width, width, kernel, padding=kernel // 2)
    maps, other = (maps_of(width, 3 * size[0], size[1], seed) for seed in (0, 1))
    large = maps_of(width, 6 * size[0], 2 * size[1])
    with small_strips(values, 3, by_winograd):
        close(fused.convolved(layer, maps), layer(maps))
        close(fused.convolved(layer, maps, 0), layer(maps).relu())
        close(fused.convolved(layer, maps, 0.1), F.leaky_relu(layer(maps), 0.1))
        close(fused.rectified_jointly(joint, (maps, other)), joint(torch.cat((maps, other), 1)).relu())
        close(fused.plus_convolved(other, layer, maps, 0), other + layer(maps).relu())
        close(fused.add_shuffled(large.clone(), up, maps), large + F.pixel_shuffle(up(maps), 2))
        own = maps.clone()
        close(fused.add_branch(own, layer, first, own, reach=1), maps + layer(first(maps)))


@given(st.integers(2, 30), st.integers(2, 9), st.sampled_from([(2, 2, 0), (3, 2, 1), (5, 4, 1), (6, 2, 2)]))
def test_a_strided_convolution_keeps_its_rows(height, width, shape):
    layer, maps = nn.Conv2d(3, 5, *shape), maps_of(3, height + 1, width + 1)
    with small_strips(2**5):
        close(fused.convolved(layer, maps), layer(maps))


@given(st.integers(1, 40), st.integers(1, 50), st.data())
def test_winograds_method_gives_any_rows_of_a_convolution(height, width, data):
    top = data.draw(st.integers(0, height - 1))
    rows = range(top, data.draw(st.integers(top + 1, height)))
    layer, maps = nn.Conv2d(5, 3, 3, padding=1), maps_of(5, height, width)
    with small_strips():
        result = torch.full((1, 3, len(rows), width), torch.nan)
        winograd.convolve(maps, layer.weight, layer.bias, rows, result.__setitem__)
        close(result, layer(maps)[:, :, rows])


@given(st.integers(1, 9), st.integers(1, 9), st.integers(2, 5))
def test_opencvs_filters_are_torchs(height, width, factor):
    def filtered(maps):
        return (
            *(
                filters.smoothed(maps),
                filters.smoothed_twice(maps),
                filters.halved(maps),
                *filters.gradients(maps),
                filters.enlarged(maps, factor),
            ),
            filters.enlarged(maps, factor, "bicubic"),
            planes.unshuffled(filters.enlarged(maps, factor), factor),
            *(planes.shuffled(maps, factor), planes.repeated_across(maps), planes.logarithm(maps.abs() + 1e-5)),
        )

    maps = maps_of(factor**2, height + 1, width + 2).contiguous()[:, :, 1:, 1:-1]
    expected = filtered(maps)
    with small_strips():
        assert planes.are_planes(maps)
        close(filtered(maps), expected)


@given(sizes, st.sampled_from(["bilinear", "bicubic"]), st.sampled_from([0.5, 30]))
def test_opencvs_warp_is_torchs_also_beyond_the_edges(size, mode, speed):
    image, flow = maps_of(3, *size).contiguous(), speed * maps_of(2, *size, seed=1).contiguous()
    expected = Grid(image).warp(image, flow, mode)
    with small_strips():
        close(Grid(image).warp(image, flow, mode), expected, atol=1e-4)


@given(sizes, st.integers(1, 4), st.integers(1, 5))
def test_filters_and_layouts_are_torchs(size, factor, channels):
    maps = maps_of(channels + 1, *size)[:, :channels]
    expected = F.interpolate(maps, scale_factor=factor, mode="bilinear")
    with small_strips():
        close(filters.enlarged(maps, factor), expected)
        close(filters.enlarged_cells(maps, factor).flatten(1, 2), F.pixel_unshuffle(expected, factor))
        close(filters.bounded(maps), maps.tanh())
        flat = planes.planar(maps)
        pixels = planes.interleaved(flat)
    assert flat.is_contiguous()
    assert pixels.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(flat, maps)
    assert torch.equal(pixels, maps)


@given(sizes, st.integers(2, 6), st.sampled_from([torch.uint8, torch.uint16, torch.float32]))
def test_whole_pixels_change_their_layout_and_keep_their_values(size, channels, dtype):
    maps = (50 * maps_of(channels, *size).abs()).to(dtype)
    with small_strips():
        flat = planes.planar(maps)
        pixels = planes.interleaved(flat)
    assert flat.is_contiguous()
    assert pixels.is_contiguous(memory_format=torch.channels_last)
    assert flat.tolist() == pixels.tolist() == maps.tolist()


@given(sizes, st.sampled_from([2, 3, 4]), st.sampled_from([1, 5]))
def test_a_plane_warped_into_cells_is_the_warped_plane(size, cell, threads):
    flow, plane = maps_of(2, *size).contiguous(), maps_of(1, cell * size[0], cell * size[1])
    whole = Grid(plane).warp(plane, cell * F.interpolate(flow, scale_factor=cell, mode="bilinear"), "bicubic")
    with small_strips(threads=threads):
        close(Grid(flow).warp_cells(plane, flow, cell), F.pixel_unshuffle(whole, cell), atol=1e-4)


@cache
def network_named(name):
    torch.manual_seed(0)
    others = {
        "mtu": lambda: MTU(2, 8, 1, 2),
        "restormer": lambda: Restormer(width=4, blocks=(1, 1, 1, 1), refinement=1, heads=(1, 2, 2, 4)),
        "d2csr-x3": lambda: D2CSR(3, 8, 2, 4, 4),
        "d2csr-x4": lambda: D2CSR(4, 8, 1, 4, 4),
        "fusion": lambda: RecurrentFusion(3, 8, backward=False),
    }
    return (others[name]() if name in others else load_network(Path(name))).eval()


BUNDLED = ["denoise", "deblur", "upscale-x2", "deblur-video", "denoise-video", "upscale-video-x2", "upscale-video-x4"]


@pytest.mark.parametrize("name", [*BUNDLED, "mtu", "restormer", "d2csr-x3", "d2csr-x4", "fusion"])
@pytest.mark.parametrize(("height", "width", "threads"), [(128, 48, 2), (77, 35, 1)])
def test_a_network_gives_the_same_in_strips_and_leaves_its_inputs_alone(name, height, width, threads):
    network = network_named(name)
    count = 3 if network.takes_video else 1
    frames = [torch.tensor(frame).movedim(-1, 0)[None] for frame in panning(count, height, width)]
    kept = range(min(count, 2))

    def two_chunks():
        results = []
        state = network.restore_frames(frames, kept, None, results.append)
        before = [part.clone() for part in state or ()]
        if state:
            network.restore_frames(frames, range(2, 3) if network.window > 1 else kept, state, results.append)
            assert all(map(torch.equal, state, before))
        return torch.cat(results, dim=1)

    with strips.plain_operations(), torch.inference_mode():
        expected = two_chunks()
    with small_strips(2**12, threads, by_winograd=threads == 2):
        close(two_chunks(), expected, atol=0.25 / 255)


@pytest.mark.parametrize("name", BUNDLED)
def test_strips_work_in_bf16(name):
    network = network_named(name)
    frames = [torch.tensor(frame).movedim(-1, 0)[None] for frame in panning(2, 48, 16)]
    with torch.inference_mode():
        expected, _ = network.restore_chunk(clip_of(frames), range(2), None)
    with small_strips(2**12), torch.autocast("cpu", torch.bfloat16):
        result, _ = network.restore_chunk(clip_of(frames), range(2), None)
    assert (result - expected).abs().mean() < 1 / 255


@torch.inference_mode()
def test_flows_that_a_window_takes_from_the_one_before_are_those_that_it_would_find():
    network = network_named("deblur-video")
    clip = torch.tensor(np.stack(panning(6, 32, 48, speed=3))).movedim(-1, 1)[None] / 255
    _, state = network(clip[:, :5])
    close(network(clip[:, 1:], state), network(clip[:, 1:], state[:3]))


@pytest.mark.parametrize("name", ["deblur-video", "denoise-video", "upscale-video-x2", "denoise"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("16 bits", {}), ("grey", {}), ("floats", {"tile": 32}), ("bytes", {"self_ensemble": True})],
)
def test_every_kind_of_frame_goes_through_strips(name, kind, options):
    frames = np.stack(panning(1 if options.get("self_ensemble") else 2, 43, 21))
    frames, white = {
        "16 bits": (frames.astype(np.uint16) * 257, 65535),
        "grey": (frames[..., 1:2], 255),
        "floats": (frames / np.float32(255), 1),
        "bytes": (frames, 255),
    }[kind]
    model = acutance.load(name, precision="fp32", device="cpu", **options)
    expected = model.restore(frames)
    with small_strips(2**12):
        result = model.restore(frames)
    assert result.dtype == frames.dtype
    assert np.abs(result.astype(float) - expected).max() <= white / 255
