"""One video on several processes."""

import json
from itertools import count

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acutance import restore
from acutance.inference import savepoints, share
from acutance.inference.sharing import WARM_UP, even_spans
from acutance.inference.tiler import Tiler
from acutance.media.images.image_reader import read_image
from acutance.media.videos import video_writer
from footage import heard, played
from support import acutance, panning, photographs, python, save_frames, save_image, save_video


@given(st.integers(1, 10**6), st.integers(1, 256))
def test_spans_cover_the_video_and_take_equally_long(frames, processes):
    spans = even_spans(frames, processes)
    assert [0, *(span.stop for span in spans)] == [*(span.start for span in spans), frames]
    work = [len(span) + WARM_UP * (span.start > 0) for span in spans]
    assert len(spans) <= processes
    assert max(work) - min(work) <= 1
    assert len(spans) == 1 or min(map(len, spans)) >= 2 * WARM_UP


@pytest.fixture
def in_turns(monkeypatch):
    """The shares of `--nproc` run one after the other in this process, where a test can stop them."""

    def done(work, options):
        return share.Work(work.plan, [[job for jobs in work.shares for job in jobs]], *rest(work))._carry_out(options)

    def rest(work):
        return work.networks, work.settings, work.whole

    monkeypatch.setattr(share.Work, "done", done)


def two_scenes(first=30, second=20):
    return panning(first, 24, 32, speed=1) + [np.roll(photographs(24, 32)[1], step, 1) for step in range(second)]


def shown(path):
    return [frame.to_ndarray(format="rgb24") for frame in played(path)]


def psnr(frames, truth):
    return np.mean(
        [10 * np.log10(255**2 / np.square(a - b.astype(float)).mean()) for a, b in zip(frames, truth, strict=True)]
    )


@pytest.mark.slow
def test_two_processes_write_one_video_with_its_sound_and_timing(tmp_path, quick_processes, still_identity):
    source = save_video(tmp_path / "in.mp4", two_scenes(), sound=True)
    assert acutance("restore", still_identity, source, tmp_path / "one.mp4") == 0
    report = restore(still_identity, source, tmp_path / "two.mp4", nproc=2)
    assert (report["frames"], report["device"]) == (50, "2 cpu processes")

    def times(path):
        with av.open(str(path)) as container:
            return [frame.time for frame in container.decode(video=0)]

    assert times(tmp_path / "two.mp4") == times(source)
    assert all(map(np.array_equal, heard(tmp_path / "two.mp4"), heard(tmp_path / "one.mp4")))
    assert psnr(shown(tmp_path / "two.mp4"), shown(source)) > psnr(shown(tmp_path / "one.mp4"), shown(source)) - 1
    assert not list(tmp_path.glob(".unfinished*"))


@pytest.mark.parametrize("source", ["frames", "in.mkv"])
def test_a_model_without_a_state_gives_the_same_frames_in_parts(tmp_path, in_turns, identity_model, source):
    save_frames(tmp_path / "frames", two_scenes())
    save_video(tmp_path / "in.mkv", two_scenes())
    for nproc in (1, 2):
        assert acutance("restore", identity_model, tmp_path / source, tmp_path / f"{nproc}", "--nproc", nproc) == 0
    one, two = ({file.name: file.read_bytes() for file in (tmp_path / name).iterdir()} for name in "12")
    assert len(one) == 50
    assert one == two


def test_the_join_of_a_recurrent_model_does_not_show(tmp_path, in_turns):
    truth = two_scenes(31, 19)
    noisy = np.random.default_rng(0).normal(truth, 10).clip(0, 255).astype(np.uint8)
    source, scores = save_video(tmp_path / "in.mkv", noisy), []
    for nproc in (1, 2):
        report = restore("denoise-video", source, out := tmp_path / f"{nproc}", nproc=nproc)
        assert (report["frames"], report["scene_cuts"]) == (50, 1)
        scores.append([psnr([read_image(file)], [one]) for file, one in zip(sorted(out.iterdir()), truth, strict=True)])
    join = even_spans(50, 2)[1].start
    assert np.mean(scores[1]) == pytest.approx(np.mean(scores[0]), abs=0.05)
    assert scores[1][join] > scores[0][join] - 0.3


@pytest.mark.parametrize(("begun", "later"), [(2, 1), (2, 3), (1, 2)])
def test_a_stopped_job_goes_on_with_any_number_of_processes(
    tmp_path, monkeypatch, in_turns, identity_model, begun, later
):
    words = ["restore", identity_model, save_frames(tmp_path / "in", two_scenes(30, 45))]
    monkeypatch.setattr(video_writer, "SEGMENT_FRAMES", 16)
    monkeypatch.setattr(savepoints.Savepoints, "is_due", lambda self: True)
    assert acutance(*words, tmp_path / "unbroken.mp4", "--nproc", begun) == 0
    real, calls = Tiler.restore, count(1)

    def stopping(*arguments):
        if next(calls) in (20, 60):
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Tiler, "restore", stopping)
    assert [acutance(*words, tmp_path / "out.mp4", "--nproc", n) for n in (begun, later, later)] == [130, 130, 0]
    assert np.array_equal(shown(tmp_path / "out.mp4"), shown(tmp_path / "unbroken.mp4"))
    assert next(calls) < 100


@pytest.mark.slow
def test_one_process_imports_neither_ignite_nor_the_compiler(tmp_path):
    save_image(image := tmp_path / "in.png", panning(1, 160, 160)[0])
    program = f"""
import json, sys
import acutance
from acutance.cli import main
main(["restore", "denoise", {str(image)!r}, {str(tmp_path / "out.png")!r}, "--then", "denoise-video"])
for name in ("deblur-video", "deblur", "upscale-x2", "upscale-x4", "upscale-video-x2", "upscale-video-x4"):
    acutance.load(name)
main(["compress", "codec-v1", {str(image)!r}, {str(tmp_path / "out.acv")!r}])
main(["decompress", {str(tmp_path / "out.acv")!r}, {str(tmp_path / "out.y4m")!r}])
print(json.dumps([*sys.modules]))
"""
    modules = json.loads(python("-c", program).stdout.splitlines()[-1])
    assert not {"ignite", "torch._dynamo", "sympy"} & {*modules}
