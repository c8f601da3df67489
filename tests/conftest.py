import pytest
from hypothesis import settings

from acutance.networks import MTU
from acutance.weights import save_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def identity_model(tmp_path):
    """A model file whose network returns its input."""
    network = MTU(2, 4, 1, 1)
    network.initialise("identity")
    save_model(network, tmp_path / "identity.safetensors", 0)
    return tmp_path / "identity.safetensors"
