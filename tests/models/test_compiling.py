"""When compiling happens. That compiled networks compute the same is checked by `tools/gpu_check.py`."""

import pytest
import torch
from torch import nn

import acutance as package
from acutance.models import compiling
from acutance.networks import MTU, HyTIP, Restormer
from acutance.recipes.merging import build_recipe
from acutance.recipes.reading import read_layers
from acutance.systems.restormer.recipe import RestormerRecipe
from support import ARCHITECTURES, TINY_CODEC, acutance, identity, panning, save_frames, train


@pytest.fixture
def graphs(monkeypatch):
    """What reaches the compiler, which is one that takes no time."""
    seen, real = [], torch.compile

    def record(graph, inputs):
        seen.extend([graph] * ("conv" in graph.code))
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda function, **options: real(function, backend=record, **options))
    yield seen
    torch.compiler.reset()


@pytest.fixture
def no_compiler(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("No working C++ compiler found\nand a page of advice")

    monkeypatch.setattr(torch, "compile", fail)


@pytest.fixture
def always_pays(monkeypatch):
    monkeypatch.setattr(ARCHITECTURES["mtu"], "compile_from", {"cpu": 1})


def test_on_a_cpu_only_long_runs_of_restormer_are_compiled():
    published = Restormer()
    assert not compiling.pays_back(MTU(), 1e12)
    assert not compiling.pays_back(nn.Conv2d(3, 3, 1), 1e12)
    for name, expected in (("quick", False), ("colour-25", True)):
        recipe = build_recipe(RestormerRecipe, read_layers(RestormerRecipe, name))
        network = published if expected else Restormer(**recipe.network.sizes())
        assert compiling.pays_back(network, recipe.training_pixels) == expected


def test_every_network_has_blocks_to_compile():
    with torch.device("meta"):
        assert all(len(kind().compiled_parts()) > 1 for kind in ARCHITECTURES.values())
    assert len(HyTIP(**TINY_CODEC).compiled_parts()) > 1


def test_restoring_is_compiled_only_if_asked_and_once_for_all_sizes(still_identity, tmp_path, graphs):
    folder = save_frames(tmp_path / "in", [panning(1, 40 + 8 * index, 100 - 4 * index)[0] for index in range(4)])
    model = identity(ARCHITECTURES["msresnet"](4, 2, 1), tmp_path)
    assert acutance("restore", model, folder, tmp_path / "eager") == 0
    assert not graphs
    assert acutance("restore", model, folder, tmp_path / "compiled", "--compile") == 0
    assert len(graphs) == 1
    assert all(
        path.read_bytes() == (tmp_path / "eager" / path.name).read_bytes() for path in folder.parent.glob("compiled/*")
    )


def test_load_can_compile(identity_model, graphs):
    (frame,) = panning(1)
    assert (package.load(identity_model, compile=True).restore(frame) == frame).all()
    assert graphs


def test_training_is_compiled_and_validation_is_not(tmp_path, graphs, always_pays):
    assert train(tmp_path / "run", "--steps", 2, "--batch", 2, "--validate-every", 1) == 0
    # Without gradients, a unit adds its skips in place.
    assert graphs and not any(".add_(" in graph.code for graph in graphs)
    assert package.load(tmp_path / "run").network.architecture == "mtu"


def test_without_a_compiler_the_default_goes_on_and_the_flag_is_refused(
    identity_model, tmp_path, no_compiler, always_pays, capsys
):
    words = ["restore", identity_model, save_frames(tmp_path / "in", panning(2))]
    assert train(tmp_path / "a", "--steps", 1, "--validate-every", 0) == 0
    assert "does not work here: No working C++ compiler found\n" in capsys.readouterr().err
    assert acutance(*words, tmp_path / "b", "--compile") == 2
    assert train(tmp_path / "run", "--compile") == 2
    assert capsys.readouterr().err.count("leave out --compile") == 2
