import pytest
import torch

from acutance.models import buffers
from acutance.models.buffers import new_maps, release_buffers


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(buffers, "_LEAST_BYTES", 1)
    release_buffers(above=0)
    yield
    release_buffers(above=0)


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    first = new_maps((1, 3, 8, 8), torch.float32, interleaved=True).fill_(1)
    assert first.is_contiguous(memory_format=torch.channels_last)
    address, view = first.data_ptr(), first[0, 1].numpy()
    del first
    second = new_maps((1, 3, 8, 8), torch.float32).fill_(2)
    assert second.data_ptr() != address
    assert (view == 1).all()
    del view
    assert new_maps((1, 6, 8, 8), torch.float16).data_ptr() == address


def test_what_waits_is_bounded_and_makes_way_for_other_sizes(monkeypatch):
    monkeypatch.setattr(buffers, "_MOST_FREE_BYTES", 1000)
    monkeypatch.setattr(buffers, "_SPARE_BYTES", 0)
    results = [new_maps((1, 1, 10, 10), torch.uint8) for _ in range(50)]
    results.clear()
    assert buffers._free_bytes() == 1000
    larger = new_maps((1, 1, 25, 10), torch.uint8)
    assert buffers._free_bytes() + larger.numel() <= 1000
