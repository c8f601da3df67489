import gc
import multiprocessing
import os

import pytest
import torch
from hypothesis import settings

from acutance.models.files import save_model
from acutance.networks import MTU, MSResNet
from support import identity

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest first, so that no process is left alone with one of them at the end."""
    slowest = ("test_first_gpu", "test_gpu_check", "test_processes", "test_drill", "test_enhance", "test_export")
    items.sort(key=lambda item: (item.path.stem not in slowest, item.path.parent.name != "training"))


def pytest_collection_finish():
    gc.freeze()  # Spares each garbage collection a walk through all of torch's objects.


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACUTANCE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def identity_model(tmp_path):
    """A model file whose network returns its input."""
    network = MTU(2, 4, 1, 1)
    network.initialise("identity")
    save_model(network, tmp_path / "identity.safetensors", 0)
    return tmp_path / "identity.safetensors"


@pytest.fixture
def still_identity(tmp_path):
    """The same for single images. It is exact in fp32."""
    return identity(MSResNet(3, 0, 1), tmp_path)


@pytest.fixture(scope="session")
def backbone_file(tmp_path_factory):
    """AlexNet's convolutions in torchvision's layout, with random values: enough to test LPIPS's plumbing."""
    from torchvision.models import alexnet

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("backbone") / "alexnet.pth"
    torch.save({key: value for key, value in alexnet().state_dict().items() if key.startswith("features")}, path)
    return path


@pytest.fixture
def quick_processes(monkeypatch):
    """Launched processes fork from a server that has imported torch, which takes each of them seconds otherwise.

    What they print cannot be captured. Tests of launching itself start real interpreters.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["acutance.training.running", "torch._dynamo"])
    usual = multiprocessing.get_context
    monkeypatch.setattr(multiprocessing, "get_context", lambda kind=None: context if kind == "spawn" else usual(kind))


@pytest.fixture
def no_download(monkeypatch):
    from torchvision.models import WeightsEnum

    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setattr(WeightsEnum, "get_state_dict", offline)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)


@pytest.fixture(autouse=True)
def ordinary_priority():
    """Run as root, SVT-AV1 makes its caller a real-time thread, whose later children would starve the other tests."""
    yield
    if hasattr(os, "sched_getscheduler") and os.sched_getscheduler(0) in (os.SCHED_FIFO, os.SCHED_RR):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@pytest.fixture(scope="session")
def niqe_file(tmp_path_factory):
    """In the authors' layout, with the statistics of one bundled photograph: enough to test NIQE's plumbing."""
    import numpy as np
    from scipy.io import savemat
    from skimage.data import camera

    from acutance.metrics.niqe import block_features

    path, features = tmp_path_factory.mktemp("niqe") / "model.mat", block_features(camera()[..., None])
    savemat(path, {"mu_prisparam": features.mean(0), "cov_prisparam": np.diag(features.var(0))})
    return path
