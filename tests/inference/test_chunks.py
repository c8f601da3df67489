"""A clip network restores a long video in chunks, and the result is that of the whole video."""

import tracemalloc
from itertools import count, islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import acutance as library
import clip_nets
from acutance.errors import UserError
from acutance.inference import savepoints
from acutance.inference.memory import LiveBytes
from acutance.inference.tiler import Tiler
from acutance.media.images.image_reader import read_image
from acutance.models import chunks, save_model
from acutance.models.adapter import adapt
from acutance.models.chunks import Chunking
from acutance.models.clip_network import ClipNetwork
from acutance.models.network import ImageNetwork
from acutance.networks import RecurrentFusion
from support import ROOT, acutance, panning, photographs, printed_json, save_frames


def stored(kind, folder):
    torch.manual_seed(0)
    network = adapt(kind, f"clip_nets:{kind.__name__}", {}, takes_clips=True)
    save_model(network, folder / "model.safetensors", 0)
    return folder / "model.safetensors", network.module


def loaded(kind, folder, **options):
    path, module = stored(kind, folder)
    return library.load(path, network=kind, precision="fp32", **options), module


def clip_of(frames):
    return torch.tensor(np.stack(frames)).movedim(-1, 1) / 255


@torch.no_grad()
def directly(module, clip):
    return module(clip[None].contiguous())[0].clamp(0, 1)


@given(st.integers(0, 90), st.integers(0, 70), st.data())
def test_every_frame_is_kept_once_and_cutting_can_go_on_after_any_chunk(frames, length, data):
    chunking = clip_nets.Fours().chunking(length)
    cut = list(chunking.cut(range(frames)))
    assert [chunk.frames[at] for chunk in cut for at in chunk.kept] == list(range(frames))
    assert [chunk.is_last for chunk in cut] == [chunk is cut[-1] for chunk in cut]
    assert len(cut) <= 1 if frames <= length or not length else len(cut) > 1
    for chunk in cut:
        assert len(chunk.frames) <= (length or frames)
        assert chunk.kept.start == (chunking.before if chunk is not cut[0] else 0)
        assert len(chunk.frames) - chunk.kept.stop == (0 if chunk.is_last else chunking.after)
    if cut:
        number = data.draw(st.integers(0, len(cut) - 1))
        done = cut[number].frames[cut[number].kept[-1]] + 1
        context = min(done, chunking.before + 2)
        assert list(chunking.cut(range(done - context, frames), context)) == cut[number + 1 :]


def test_a_video_without_end_is_read_only_a_chunk_ahead():
    frames = count()
    next(Chunking(10, 1, 3).cut(frames))
    assert next(frames) == 11


@pytest.mark.parametrize("options", [{}, {"chunk": 0}, {"chunk": 22, "tile": 32, "overlap": 8}], ids=str)
@pytest.mark.parametrize("frames", [1, 33, 75])
def test_a_network_of_short_reach_gives_the_whole_videos_result(tmp_path, frames, options):
    (model, module), clip = loaded(clip_nets.Local, tmp_path, **options), clip_of(panning(frames, 35, 51, speed=1))
    torch.testing.assert_close(model.restore(clip), directly(module, clip), atol=1e-5, rtol=0)


@pytest.mark.parametrize("options", [{}, {"chunk": 2}, {"tile": 32}, {"self_ensemble": True}], ids=str)
def test_a_recurrent_network_remembers_across_chunks(tmp_path, options):
    (model, module), clip = loaded(clip_nets.Running, tmp_path, **options), clip_of(panning(19, 35, 51, speed=1))
    torch.testing.assert_close(model.restore(clip), directly(module, clip), atol=1e-5, rtol=0)


def test_chunks_that_disagree_are_faded(tmp_path):
    ramp = torch.linspace(0.2, 0.8, 92).view(-1, 1, 1, 1).expand(-1, 3, 4, 4)
    results = loaded(clip_nets.Global, tmp_path)[0].restore(ramp)[:, 0, 0, 0]
    # Each chunk's mean is that of 20 frames further on.
    between_chunks = 0.9993 * 20 * 0.6 / 91
    assert results[-1] - results[0] == pytest.approx(3 * between_chunks, abs=1e-4)
    assert results.diff().min() > -1e-6 and results.diff().max() < 0.27 * between_chunks


def test_no_chunk_reaches_across_a_cut(tmp_path):
    first, second = clip_of(panning(7)), clip_of([photographs()[1]] * 6)
    model, module = loaded(clip_nets.Global, tmp_path)
    expected = torch.cat((directly(module, first), directly(module, second)))
    torch.testing.assert_close(model.restore(torch.cat((first, second))), expected)
    assert not torch.allclose(model.restore(torch.cat((first, second)), scene_cuts=False), expected, atol=0.01)


def test_a_clip_too_short_or_of_an_odd_length_gets_its_last_frame_again(tmp_path):
    clip = clip_of(panning(6, 10, 12))
    model, module = loaded(clip_nets.Pairs, tmp_path)
    torch.testing.assert_close(model.restore(clip[0]), directly(module, clip[[0, 0]])[0])
    model, module = loaded(clip_nets.Fours, tmp_path)
    torch.testing.assert_close(model.restore(clip), directly(module, clip[[0, 1, 2, 3, 4, 5, 5, 5]])[:6])
    assert model.restore(clip_of(panning(21, 9, 7))).shape == (21, 3, 9, 7)


@pytest.mark.parametrize(
    ("kind", "base"),
    [(clip_nets.Local, ClipNetwork), (clip_nets.Folded, ClipNetwork), (clip_nets.Global, ImageNetwork)],
)
def test_a_bare_state_dict_is_a_clip_network_if_the_module_takes_no_batch_of_images(tmp_path, kind, base):
    torch.save(kind().state_dict(), tmp_path / "bare.pth")
    assert isinstance(library.load(tmp_path / "bare.pth", network=kind).network, base)


@pytest.mark.parametrize("chunk", [None, 0])
def test_a_network_of_one_length_restores_any_video(tmp_path, chunk):
    (model, module), clip = loaded(clip_nets.Fives, tmp_path, chunk=chunk), clip_of(panning(13, 10, 12, speed=1))
    results = model.restore(clip, scene_cuts=False)
    torch.testing.assert_close(results[:4], directly(module, clip[:5])[:4])
    torch.testing.assert_close(results[9:], directly(module, clip[8:])[1:])


def test_stored_clip_models_give_the_results_that_they_gave():
    folder = ROOT / "tests/fixtures/clips-v1"
    expected = torch.tensor(np.load(folder / "results.npy"))
    for (name, kind), results in zip((("fusion", None), ("own", clip_nets.Global)), expected, strict=True):
        model = library.load(folder / f"{name}.safetensors", network=kind, precision="fp32")
        torch.testing.assert_close(model.restore(clip_of(panning(3, 8, 12))), results, atol=1e-4, rtol=0)


def test_memory_does_not_grow_with_the_length(tmp_path):
    model, _ = loaded(clip_nets.Local, tmp_path)
    [frame], peaks = panning(1, 32, 32), []
    for frames in (100, 1000):
        tracemalloc.start()
        with LiveBytes(model.network) as live:
            assert sum(1 for _ in model.restore(frame for _ in range(frames))) == frames
        peaks.append((live.peak, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    assert peaks[1][0] == peaks[0][0] and peaks[1][1] < 1.5 * peaks[0][1]


def test_a_chunk_stays_within_the_budget_or_is_refused(tmp_path):
    frames = panning(40, 160, 160, speed=1)
    model, _ = loaded(clip_nets.Local, tmp_path, memory=0.1)
    with LiveBytes(model.network) as live:
        results = model.restore(frames)
    assert live.peak < 0.1e9
    model, _ = loaded(clip_nets.Local, tmp_path)
    with LiveBytes(model.network) as live:
        assert np.abs(np.array(model.restore(frames), int) - results).max() <= 1
    assert live.peak > 0.1e9
    with pytest.raises(UserError, match="lower --chunk"):
        loaded(clip_nets.Local, tmp_path, memory=0.02)[0].restore(frames)


def test_a_whole_film_is_refused_before_it_fills_the_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "usable_memory", lambda: 10**6)
    [frame], read = panning(1), count()
    endless = (frame for _ in read)
    with pytest.raises(UserError, match="Try --chunk 14"):
        list(islice(loaded(clip_nets.Local, tmp_path, chunk=0)[0].restore(endless), 1))
    assert next(read) == 28


@pytest.mark.parametrize("kind", [clip_nets.Global, clip_nets.Running])
def test_a_job_that_is_stopped_at_every_chunk_ends_as_an_unbroken_one(tmp_path, monkeypatch, capsys, kind):
    frames = panning(19, 40, 40) + [np.roll(photographs(40, 40)[1], step, 1) for step in range(12)]
    words = ["restore", stored(kind, tmp_path)[0], save_frames(tmp_path / "in", frames)]
    flags = ["--network", f"clip_nets:{kind.__name__}", "--chunk", 11, "--tile", 32]
    assert acutance(*words, tmp_path / "alone.y4m", *flags) == 0
    restore, calls = Tiler.restore, count()

    def every_other(*arguments):
        if next(calls) % 2:
            raise KeyboardInterrupt
        return restore(*arguments)

    monkeypatch.setattr(savepoints.Savepoints, "is_due", lambda self: True)
    monkeypatch.setattr(Tiler, "restore", every_other)
    assert acutance(*words, tmp_path / "out.y4m", *flags) == 130
    assert acutance(*words, tmp_path / "out.y4m", *flags, "--chunk", 12) == 2
    assert "had another --chunk" in capsys.readouterr().err
    assert 0 in (acutance(*words, tmp_path / "out.y4m", *flags) for _ in range(5))
    assert (tmp_path / "out.y4m").read_bytes() == (tmp_path / "alone.y4m").read_bytes()


def test_evaluate_and_compare_score_what_restore_writes(tmp_path, capsys, identity_model):
    truth = [(frame * (0.5 + time / 60)).astype(np.uint8) for time, frame in enumerate(panning(21, 32, 32, speed=0))]
    pairs = [save_frames(tmp_path / "truth", truth), "--inputs", save_frames(tmp_path / "in", [f + 9 for f in truth])]
    model, named, scores = stored(clip_nets.Global, tmp_path)[0], ["--network", "clip_nets:Global"], set()
    for chunk in (0, 8):
        flags, out = [*named, "--chunk", chunk, "--precision", "fp32"], tmp_path / f"out-{chunk}"
        assert acutance("restore", model, tmp_path / "in", out, *flags) == 0
        errors = [
            np.square(read_image(file) - one.astype(float)).mean()
            for file, one in zip(sorted(out.iterdir()), truth, strict=True)
        ]
        expected = np.mean(10 * np.log10(255**2 / np.array(errors)))
        assert printed_json(capsys, "evaluate", model, *pairs, *flags)["mean"]["psnr"] == pytest.approx(
            expected, abs=0.01
        )
        crops = ["--crops", tmp_path / f"{chunk}.png", "--size", "32x32"]
        table = printed_json(capsys, "compare", model, identity_model, "--data", *pairs, *flags, *crops)
        assert table["models"][0]["scores"][0]["psnr"] == pytest.approx(expected, abs=0.01)
        scores.add(round(expected))
    assert len(scores) == 2


@pytest.mark.parametrize(
    ("size", "asked", "length"), [((360, 640), None, 16), ((1080, 1920), None, 6), ((1080, 1920), 9, 9)]
)
def test_large_frames_get_shorter_chunks_unless_a_length_is_asked_for(size, asked, length):
    frames = [np.broadcast_to(np.uint8(0), (*size, 3))] * 20
    chunks = list(RecurrentFusion().chunking(asked).cut(frames, images_of=lambda frame: [frame]))
    assert len(chunks[0].frames) == length
    assert sum(len(chunk.kept) for chunk in chunks) == 20


def test_a_frames_target_counts_against_the_machines_memory_too(monkeypatch):
    monkeypatch.setattr("acutance.models.chunks.usable_memory", lambda: 4000)
    pairs = [(np.zeros((4, 4, 3), np.uint8), np.zeros((16, 16, 3), np.uint8))] * 4
    assert len(list(Chunking(0).cut(pairs, images_of=lambda pair: pair[:1]))) == 1
    with pytest.raises(UserError, match="too large for this machine"):
        list(Chunking(0).cut(pairs, images_of=lambda pair: pair))
