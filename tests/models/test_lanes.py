"""Lanes give what one thread would, and leave the process as they found it."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import acutance
from acutance.inference import tiler
from acutance.models.lanes import in_lanes, map_jobs, meanwhile, one_ahead
from support import panning


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_two_jobs_run_at_once_each_on_one_thread_and_in_the_callers_modes():
    both = threading.Barrier(2, timeout=60)

    def job(number):
        both.wait()
        return number, torch.get_num_threads(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")

    with torch.inference_mode(), in_lanes(), torch.autocast("cpu", torch.bfloat16):
        assert map_jobs(job, range(4)) == [(number, 1, True, True) for number in range(4)]


@pytest.mark.parametrize("in_helper", [False, True])
def test_an_error_ends_the_jobs_and_leaves_no_thread_or_setting_behind(in_helper):
    both, begun = threading.Barrier(2, timeout=60), []
    before = set(threading.enumerate())

    def job(number):
        begun.append(number)
        if number < 2:
            both.wait()
        if (threading.current_thread() is not threading.main_thread()) == in_helper:
            raise MemoryError
        threading.Event().wait(0.01)

    with pytest.raises(MemoryError), in_lanes():
        map_jobs(job, range(1000))
    assert len(begun) < 1000
    assert torch.get_num_threads() == 2
    assert set(threading.enumerate()) <= before


def test_a_thread_that_the_program_starts_meanwhile_gets_all_of_torchs_threads():
    with in_lanes(), ThreadPoolExecutor() as pool:
        assert (torch.get_num_threads(), pool.submit(torch.get_num_threads).result()) == (1, 2)


def test_a_busy_lane_holds_up_no_job_and_keeps_none_of_its_maps():
    free, begun, maps = threading.Event(), threading.Event(), torch.ones(3)
    with in_lanes():
        busy = meanwhile(lambda: (begun.set(), free.wait(60))[1])
        assert begun.wait(60)
        assert map_jobs(lambda rows: map_jobs(int, rows), [maps, maps]) == [[1, 1, 1]] * 2
        assert meanwhile(maps.sum)() == 3
        gone = weakref.ref(maps)
        del maps
        assert gone() is None
        free.set()
        assert busy()


@pytest.mark.parametrize("count", range(4))
def test_each_item_is_given_once_the_next_is_made(count):
    made = []
    given = [(item, len(made)) for item in one_ahead(made.append(number) or number for number in range(count))]
    assert given == [(number, min(number + 2, count)) for number in range(count)]


@pytest.mark.parametrize(("name", "height", "width"), [("upscale-video-x4", 96, 128), ("deblur-video", 448, 368)])
def test_a_model_gives_the_same_bits_on_two_lanes_as_on_one(name, height, width, monkeypatch):
    entered = []
    monkeypatch.setattr(tiler, "in_lanes", lambda: entered.append(torch.get_num_threads()) or in_lanes())
    model, frames = (
        acutance.load(name, precision="fp32", device="cpu"),
        np.tile(panning(2, height, width // 2), (1, 1, 2, 1)),
    )
    on_two = model.restore(frames / np.float32(255))
    torch.set_num_threads(1)
    assert np.array_equal(model.restore(frames / np.float32(255)), on_two)
    assert set(entered) == {1, 2}
