import av
import numpy as np
import pytest
import torch

from acutance.inference.stream import restore_frames
from acutance.media.pictures import read_picture
from acutance.media.video_reader import decode, pixels_of
from acutance.networks import MTU
from support import SHARED, acutance, needs_shared, panning, save_frames, save_video


def sound(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0)] if container.streams.audio else None


def assert_same_video(result, original):
    for ours, theirs in zip(decode(result), decode(original), strict=True):
        assert ours.time == pytest.approx(theirs.time, abs=1e-3)
        error = pixels_of(ours).astype(float) - pixels_of(theirs)
        assert np.abs(error.mean((0, 1))).max() < 1
        assert np.abs(error).mean() < 4
    assert sound(result) == sound(original)


@pytest.mark.parametrize(
    ("frames", "options"),
    [(panning(12), {"sound": True}), (panning(4), {"times": [0, 1, 5, 6]}), (panning(1), {}), (panning(3, 33, 47), {})],
    ids=["sound", "variable rate", "one frame", "odd size"],
)
def test_video_to_video(identity_model, tmp_path, frames, options):
    source = save_video(tmp_path / "in.mp4", frames, **options)
    assert acutance("restore", identity_model, source, tmp_path / "out.mp4") == 0
    assert_same_video(tmp_path / "out.mp4", source)


@needs_shared
@pytest.mark.parametrize("name", ["book.mkv", "small_input.y4m"])
def test_real_videos(identity_model, tmp_path, name):
    assert acutance("restore", identity_model, SHARED / "data/clips" / name, tmp_path / "out.mkv") == 0
    assert_same_video(tmp_path / "out.mkv", SHARED / "data/clips" / name)


@needs_shared
def test_a_published_checkpoint_needs_no_flags(tmp_path):
    vectors = np.load(SHARED / "reference/mtu.npz")
    save_frames(tmp_path / "in", np.rint(vectors["clip"] * 255).astype(np.uint8).transpose(0, 2, 3, 1))
    assert acutance("restore", SHARED / "reference/mtu.pytorch", tmp_path / "in", tmp_path / "out") == 0
    results = np.stack([read_picture(path) for path in sorted((tmp_path / "out").iterdir())])
    assert np.abs(results - vectors["restored"].transpose(0, 2, 3, 1) * 255).mean() < 0.6


def test_folders_keep_stems_and_subfolders_and_become_videos(identity_model, tmp_path):
    frames = panning(11, 21, 30)
    save_frames(tmp_path / "in/a b", frames, "{}.bmp")
    assert acutance("restore", identity_model, tmp_path / "in", f"{tmp_path}/out.v2/") == 0
    np.testing.assert_array_equal([read_picture(tmp_path / f"out.v2/a b/{n}.png") for n in range(11)], frames)
    assert acutance("restore", identity_model, tmp_path / "in", tmp_path / "v.webm", "--fps", 10) == 0
    for index, (frame, expected) in enumerate(zip(decode(tmp_path / "v.webm"), frames, strict=True)):
        assert frame.time == pytest.approx(index / 10)
        assert np.abs(pixels_of(frame) - expected.astype(float)).mean() < 5


def test_overwriting_takes_a_flag_and_leaves_no_stale_frames(identity_model, tmp_path):
    long, short = (save_video(tmp_path / f"{count}.mp4", panning(count)) for count in (5, 2))
    assert acutance("restore", identity_model, long, tmp_path / "out") == 0
    assert acutance("restore", identity_model, short, tmp_path / "out") == 2
    assert len(list((tmp_path / "out").iterdir())) == 5
    assert acutance("restore", identity_model, short, tmp_path / "out", "--overwrite") == 0
    assert len(list((tmp_path / "out").iterdir())) == 2


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("nowhere", "out", "does not exist"),
        ("frames", "frames", "input itself"),
        ("frames/00000.png", "frames", "is an input too"),
        ("frames", "out.png", "3 frames"),
        ("frames", "out.gif", "cannot write .gif"),
        ("mixed", "out", "another size"),
        ("twins", "out", "Two inputs"),
        ("text.mp4", "out.mp4", "cannot be read as a video"),
        ("cut.mp4", "out.mp4", "cut short"),
        ("cut.mkv", "out.mp4", "cut short"),
        ("huge.png", "out.png", "above the limit"),
    ],
)
def test_refusals_write_nothing(identity_model, tmp_path, capsys, source, output, message):
    save_frames(tmp_path / "frames", panning(3))
    save_frames(tmp_path / "mixed", panning(1) + panning(1, 20, 20))
    save_frames(save_frames(tmp_path / "twins", panning(1)), panning(1), "{:05d}.jpg")
    (tmp_path / "text.mp4").write_text("not a video")
    if source.startswith("cut"):
        whole = save_video(tmp_path / source, panning(30), movflags="faststart").read_bytes()
        (tmp_path / source).write_bytes(whole[: len(whole) * 2 // 3])
    if source == "huge.png":
        save_frames(tmp_path, [np.zeros((4400, 8200), bool)], "huge.png")
    before = set(tmp_path.rglob("*"))
    assert acutance("restore", identity_model, tmp_path / source, tmp_path / output, "--overwrite") == 2
    assert message in capsys.readouterr().err
    assert set(tmp_path.rglob("*")) == before


def test_frames_are_streamed_with_their_state():
    torch.manual_seed(0)
    network, frames, read = MTU(2, 4, 1, 2), panning(9, 16, 16), []
    results = restore_frames(network, (read.append(frame) or frame for frame in frames), "fp32")
    next(results)
    assert len(read) == 3
    late_start = list(restore_frames(network, frames[3:], "fp32"))
    assert not np.array_equal(list(results)[4], late_start[2])
