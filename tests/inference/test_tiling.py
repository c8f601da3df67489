import math
from itertools import pairwise

import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio
from torch import nn

from acutance.console import begin_command
from acutance.errors import UserError
from acutance.evaluation.scores import TiledRestoration
from acutance.inference import memory
from acutance.inference.stream import Restorer
from acutance.inference.tiler import Tiler
from acutance.inference.tiles import join, spans
from acutance.models.community import CommunityNetwork
from acutance.models.files import save_model
from acutance.models.network import ImageNetwork
from acutance.networks import D2CSR, MTU, SRN, MSResNet, Restormer
from acutance.options.groups import Tiling
from support import acutance, panning, printed_json, save_image, tiles_for

PHOTO = skimage.data.astronaut()[:203, :317]


class Wide(ImageNetwork):
    """Holds two maps of 100 floats a pixel at its peak, and notes each size that it is given."""

    config = {}  # noqa: RUF012

    def __init__(self, most_pixels=math.inf):
        super().__init__()
        self.gain, self.sizes, self.most_pixels = nn.Parameter(torch.ones(100, 1, 1)), [], most_pixels

    def transform(self, images):
        self.sizes.append(images.shape[-2:])
        if images[0, 0].numel() > self.most_pixels:
            raise torch.OutOfMemoryError
        for _ in range(3):
            images = images + 0 * (images[:, :1] * self.gain).relu().mean(1, keepdim=True)
        return images


def restore(network, frames, **tiling):
    return list(Restorer(Tiler(network, "fp32", Tiling(**tiling))).restore_levels(frames))


@st.composite
def axes(draw, longest=100):
    multiple = draw(st.sampled_from([1, 2, 4, 8]))
    most = draw(st.integers(2, 12))
    return draw(st.integers(1, longest)), most * multiple, draw(st.integers(0, most // 2)) * multiple, multiple


@given(axes())
def test_spans_cover_the_axis_within_the_limit_and_on_the_grid(axis):
    length, most, overlap, multiple = axis
    parts = spans(*axis)
    assert all(0 < len(span) <= most and span.seen.start % multiple == 0 for span in parts)
    assert [place for span in parts for place in range(span.used.start, span.used.stop - span.fade_out)] == [
        *range(length)
    ]
    assert all(before.seen.stop - after.seen.start == overlap for before, after in pairwise(parts))
    assert (len(parts) - 1) * (most - overlap) + overlap < length or len(parts) == 1


@given(axes(40), axes(40), st.integers(1, 3))
def test_tiles_of_an_image_join_to_that_image(down, across, scale):
    rows, columns = spans(*down), spans(*across)
    image = torch.rand(down[0], across[0], 2)

    def enlarged(part):
        return part.repeat_interleave(scale, 0).repeat_interleave(scale, 1)

    joined = torch.full_like(enlarged(image), math.nan)
    join(rows, columns, lambda row, column: enlarged(image[rows[row].seen, columns[column].seen]), scale, joined)
    torch.testing.assert_close(joined, enlarged(image))


def test_tiles_that_disagree_are_faded_and_their_edges_ignored():
    parts, joined = spans(300, 128, 64), torch.empty(300, 300, 1)

    def tile(row, column):
        values = torch.full((len(parts[row]), len(parts[column]), 1), float((row + column) % 2))
        values[: 16 * bool(row)] = values[:, : 16 * bool(column)] = math.nan
        return values

    join(parts, parts, tile, 1, joined)
    assert max(joined.diff(dim=axis).abs().max() for axis in (0, 1)) < 0.05
    assert (joined.min(), joined.max()) == (0, 1)


@pytest.mark.parametrize(
    "build", [lambda: MSResNet(4, 1), lambda: SRN(4, 0, 2), lambda: D2CSR(2, 4, 1, 2, 4), lambda: MTU(2, 4, 1, 1)]
)
def test_tiled_agrees_with_whole(build):
    torch.manual_seed(0)
    network = build()
    (whole,), (tiled,), (butted,) = (
        restore(network, [PHOTO[:45]], **t) for t in ({}, {"tile": 192}, {"tile": 192, "overlap": 0})
    )
    assert np.square(whole - tiled.astype(float)).mean() < 255**2 / 1e5 / 10
    assert np.square(whole - tiled.astype(float)).mean() < np.square(whole - butted.astype(float)).mean()


def test_each_tile_carries_its_own_state():
    torch.manual_seed(0)
    network, frames = MTU(2, 4, 0, 1), [frame.astype(np.float32) / 255 for frame in panning(4, 64, 200, speed=4)]
    whole, tiled = restore(network, frames)[-1], restore(network, frames, tile=128, overlap=64)[-1]
    stateless = network.restore(torch.tensor(np.stack(frames[1:] + frames[-1:] * 2)).movedim(-1, 1)[None])[0]
    stateless = stateless[0].movedim(0, -1).detach().numpy()
    assert peak_signal_noise_ratio(whole, tiled) > max(60, peak_signal_noise_ratio(whole, stateless) + 15)


def test_the_footprint_is_the_peak_of_live_tensors():
    assert memory.measure(Wide(), "fp32").work == pytest.approx(2.5 * 800, rel=0.05)
    assert memory.measure(MTU(2, 4, 0, 1), "fp32").state == 4 * (3 + 8 / 16 + 4)


def test_the_budget_sets_the_tiles():
    for gigabytes, is_tiled in ((0.01, True), (0.04, True), (0.14, False)):
        network = Wide()
        np.testing.assert_array_equal(restore(network, [PHOTO], memory=gigabytes)[0], PHOTO)
        largest = max(height * width for height, width in network.sizes[1:]) * 800 * 2.5
        assert 0.4e9 * gigabytes < largest < 1e9 * gigabytes
        assert (len(network.sizes) > 2) == is_tiled
    with pytest.raises(UserError, match=r"needs 0\.01 GB or more"):
        restore(Wide(), [PHOTO], memory=0.001)


def test_by_default_a_cpu_tiles_photographs_and_keeps_video_frames_whole():
    cpu, footprint = torch.device("cpu"), memory.Footprint(800, 0)
    assert memory.default_budget(cpu, 50_000_000, footprint, 0) <= 1.5e9
    assert memory.default_budget(cpu, 1920 * 1080, footprint, 0) >= 1920 * 1080 * footprint.work


@pytest.mark.parametrize(("gigabytes", "is_whole"), [(1000, True), (4, False)])
def test_a_model_that_tiles_badly_is_tiled_only_when_memory_forces_it(monkeypatch, capsys, gigabytes, is_whole):
    monkeypatch.setattr(memory, "usable_memory", lambda: gigabytes * 1e9)
    begin_command()
    swin = {"embed_dim": 12, "depths": [2], "num_heads": [2]}
    compact, swinir = (
        Tiler(CommunityNetwork.named(*named, 2, 3), "fp32", Tiling())
        for named in (("Compact", {"num_conv": 1}), ("SwinIR", swin))
    )
    assert tiles_for(compact, 3000, 4000).longest_side < 4000
    assert not capsys.readouterr().err
    assert (tiles_for(swinir, 3000, 4000).longest_side == 4000) == is_whole
    assert ("tiles may show" in capsys.readouterr().err) != is_whole


def test_a_scored_photograph_stays_whole_where_memory_allows(monkeypatch):
    monkeypatch.setattr(memory, "usable_memory", lambda: 1e12)
    tiler = Tiler(Restormer(width=4, blocks=(1, 1, 1, 1), refinement=0), "fp32", Tiling())
    assert tiles_for(tiler, 3000, 4000).longest_side < 4000
    TiledRestoration(tiler)
    assert tiles_for(tiler, 3000, 4000).longest_side == 4000


def test_tiles_are_halved_when_memory_runs_out_and_stay_so():
    network = Wide(most_pixels=90 * 90)
    np.testing.assert_array_equal(restore(network, [PHOTO, PHOTO]), [PHOTO, PHOTO])
    assert sum(height * width > 90 * 90 for height, width in network.sizes) == 2
    tiler = Tiler(network, "fp32", Tiling())
    assert tiles_for(tiler, 256, 256).is_whole
    network.most_pixels = 0
    with pytest.raises(UserError, match="out of memory"):
        next(Restorer(tiler).restore_levels([PHOTO]))


def test_values_that_are_not_finite_are_an_error():
    network = Wide()
    network.gain.data[0] = math.nan
    with pytest.raises(UserError, match="not finite"):
        restore(network, [PHOTO[:8, :8]])


def test_restore_and_evaluate_tile_alike(tmp_path, capsys):
    torch.manual_seed(0)
    save_model(Restormer(3, 4, (1, 1, 1, 1), 0), model := tmp_path / "m.safetensors", 0)
    source, target = (save_image(tmp_path / side / "a.png", PHOTO[:70, :90]) for side in ("set/input", "set/target"))
    assert (
        acutance("restore", model, source, tmp_path / "o.png", "--tile", 64, "--overlap", 8, "--precision", "fp32") == 0
    )
    assert "in 4 tiles" in capsys.readouterr().err
    tiled, whole = (
        printed_json(capsys, "evaluate", model, tmp_path / "set", *f)["mean"]
        for f in (["--tile", 64, "--overlap", 8], [])
    )
    assert printed_json(capsys, "score", tmp_path / "o.png", target)["mean"] == tiled != whole


@pytest.mark.parametrize(
    "flags",
    [["--tile", 31], ["--tile", 64, "--overlap", 33], ["--memory", 0], ["--memory", "4 apples"], ["--memory", 20000]],
)
def test_flags_out_of_range(flags, capsys):
    assert acutance("restore", "a", "b", "c", *flags) == 2
    assert flags[-2] in capsys.readouterr().err
