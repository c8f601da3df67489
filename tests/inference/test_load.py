import threading
from itertools import count, islice

import numpy as np
import pytest
import torch
from PIL import Image

import acutance
import support
from acutance.models.files import save_model
from acutance.networks import D2CSR, MTU, Restormer
from acutance.threads import read_ahead, side_by_side, write_behind
from support import ROOT, identity, panning, photographs, save_frames

PHOTO = photographs(13, 18)[0]
WITH_ALPHA = np.dstack((PHOTO, PHOTO[..., 0]))
TENSOR = torch.tensor(PHOTO).movedim(-1, 0)
READ_ONLY = np.asarray(Image.fromarray(PHOTO))


@pytest.fixture
def video_model(tmp_path):
    torch.manual_seed(0)
    save_model(MTU(2, 4, 1, 2), tmp_path / "m.safetensors", 0)
    return tmp_path / "m.safetensors"


@pytest.mark.parametrize(
    "array",
    [
        PHOTO,
        READ_ONLY,
        PHOTO[::-1, :, ::-1],
        PHOTO[..., 0],
        PHOTO[..., :1],
        PHOTO[..., :2],
        WITH_ALPHA,
        PHOTO[:1, :1],
        PHOTO * np.uint16(255),
        PHOTO.astype(">u2"),
        PHOTO / 255,
        (PHOTO / 255).astype(np.float16),
        np.stack([PHOTO] * 2),
    ],
)
def test_an_array_comes_back_as_it_was(identity_model, array):
    result = acutance.load(str(identity_model)).restore(array)
    assert (result.shape, result.dtype) == (array.shape, array.dtype)
    np.testing.assert_allclose(result, array, atol=1e-6)


@pytest.mark.parametrize(
    "tensor",
    [TENSOR, TENSOR[0], TENSOR[None] / 255, (TENSOR / 255).bfloat16(), (TENSOR / 255).double().requires_grad_()],
)
def test_a_tensor_comes_back_as_it_was(identity_model, tensor):
    result = acutance.load(identity_model, device=torch.device("cpu")).restore(tensor)
    torch.testing.assert_close(result, tensor)
    assert not result.is_inference()


def test_an_image_comes_back_upright_and_enlarged_with_its_profile(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(WITH_ALPHA).save(tmp_path / "a.png", exif=exif, icc_profile=b"profile")
    result = acutance.load(identity(D2CSR(2, 4, 1, 2, 4), tmp_path)).restore(Image.open(tmp_path / "a.png"))
    assert (result.size, result.mode, result.info["icc_profile"]) == ((26, 36), "RGBA", b"profile")


def test_frames_of_any_kind_give_what_the_command_writes(video_model, tmp_path):
    frames, model = panning(4, 16, 20), acutance.load(video_model)
    assert support.acutance("restore", video_model, save_frames(tmp_path / "in", frames), tmp_path / "out") == 0
    expected = [Image.open(path) for path in sorted((tmp_path / "out").iterdir())]
    for source in (frames, tuple(frames), np.stack(frames)):
        result = model.restore(source)
        assert type(result) is type(source)
        np.testing.assert_array_equal(result, expected)
    buffer = frames[0].copy()
    np.testing.assert_array_equal(list(model.restore(np.copyto(buffer, frame) or buffer for frame in frames)), expected)
    assert model.restore([]) == []


def test_an_endless_iterator_is_read_only_as_far_as_needed(video_model):
    numbers = count()
    results = acutance.load(video_model).restore(PHOTO for _ in numbers)
    assert len(list(islice(results, 5))) == 5
    assert next(numbers) == 7


def test_a_cut_parts_the_video_in_two(video_model):
    before, after = panning(3, 24, 32), [photographs(24, 32)[1]] * 3
    model = acutance.load(video_model)
    apart = model.restore(before) + model.restore(after)
    np.testing.assert_array_equal(model.restore(before + after), apart)
    assert not np.array_equal(model.restore(before + after, scene_cuts=False)[5], apart[5])


def test_a_runs_checkpoint_can_be_chosen():
    run = ROOT / "tests/fixtures/run-v1"
    assert acutance.load(run, checkpoint=1, radius=3).network.radius == 3
    with pytest.raises(acutance.UserError, match="no checkpoint 77"):
        acutance.load(run, checkpoint=77)
    with pytest.raises(acutance.UserError, match="does not exist"):
        acutance.load(run / "other.pt")


@pytest.mark.parametrize("setting", [{"memory": "much"}, {"tile": 64.5}, {"pixel_range": 7}, {"precision": "half"}])
def test_a_setting_that_cannot_be_used(identity_model, setting):
    with pytest.raises(acutance.UserError, match=next(iter(setting)).replace("_", "-")):
        acutance.load(identity_model, **setting)


def test_a_grey_model_takes_equal_channels_and_explains_colour(tmp_path):
    model = acutance.load(identity(Restormer(1, 4, (1, 1, 1, 1), 0), tmp_path))
    np.testing.assert_array_equal(model.restore(PHOTO[..., [0, 0, 0]]), PHOTO[..., [0, 0, 0]], strict=True)
    with pytest.raises(acutance.UserError, match="is in colour"):
        model.restore(PHOTO)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("a.png", TypeError, "acutance.restore"),
        (["a.png"], TypeError, "one is a str"),
        (PHOTO.astype(int), TypeError, "int64"),
        (PHOTO.astype(float), ValueError, r"in 0\.\.1"),
        (PHOTO * np.nan, ValueError, "nan"),
        (TENSOR.numpy(), ValueError, r"\(height, width, channels\)"),
        (torch.tensor(PHOTO), ValueError, r"\(channels, height, width\)"),
        (PHOTO[:0], ValueError, r"\(0, 18, 3\)"),
        (PHOTO[None][:0], ValueError, "no frame"),
    ],
)
def test_what_is_no_image_is_explained(identity_model, source, kind, message):
    with pytest.raises(kind, match=message):
        acutance.load(identity_model).restore(source)


def test_reading_and_writing_go_on_beside_the_work_but_not_far():
    all_three, made = threading.Barrier(3, timeout=30), count(1)

    def items():
        for index in count():
            if next(made) == 2:
                all_three.wait()
            yield index

    with read_ahead(items(), depth=2) as ahead, write_behind() as submit:
        assert next(ahead) == 0
        submit(all_three.wait, 1)
        all_three.wait()
    assert next(made) <= 4


def test_abandoned_work_is_not_waited_for():
    """The garbage collector may close it on a thread that is just starting, and that would never return."""
    begun, may_end, ended = threading.Event(), threading.Event(), threading.Event()

    def work(_):
        begun.set()
        may_end.wait(60)
        ended.set()

    futures = side_by_side(work, range(9), 2)
    next(futures)
    assert begun.wait(60)
    futures.close()
    assert not ended.is_set()
    may_end.set()


def test_a_writers_error_is_raised():
    with pytest.raises(ZeroDivisionError), write_behind() as submit:
        submit(lambda: 1 / 0, 1)


def test_a_chunks_results_wait_for_the_writer_together():
    free, written = threading.Event(), []
    with write_behind(burst=5) as submit:
        for number in range(5):
            submit(lambda number=number: written.append((number, free.wait(60))), 1)
        free.set()
    assert written == [(number, True) for number in range(5)]
