"""The baselines compute what we do, so the benchmark's ratios compare like with like."""

import pytest
import torch

import benchmark
from acutance.media.pixels import to_tensor
from acutance.networks import D2CSR, MTU, MSResNet, Restormer
from speed.contest import Result
from speed.images import direct_call
from speed.training import clips, direct_trainer, our_trainer


@pytest.mark.parametrize(
    "build",
    [
        lambda: Restormer(3, 8, (1, 2, 1, 1), 1),
        lambda: Restormer(3, 8, (1, 1, 1, 1), 0, norm_bias=True),
        lambda: MSResNet(4, 2),
        *(lambda scale=scale: D2CSR(scale, 8, 2, 4, 4) for scale in (3, 4)),
    ],
)
def test_the_image_baselines_give_our_images(build):
    torch.manual_seed(0)
    network, image = build().double(), torch.rand(1, 3, 24, 40, dtype=torch.float64)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    torch.testing.assert_close(direct_call(network, image)(), network(image))


def test_the_direct_trainer_learns_our_weights():
    torch.manual_seed(0)
    network, batch = MTU(3, 4, 1, 2).double(), clips(2, 3, 24)
    direct, start = direct_trainer(network), network.head.weight.clone()
    losses = list(direct.updates(*(to_tensor(batch[key]).double() for key in ("input", "target")), batch["flow"]))
    assert our_trainer(network, "fp32").run([batch]).output["loss"] == pytest.approx(sum(losses) / 3)
    torch.testing.assert_close(dict(network.state_dict()), direct.network.weights, atol=1e-9, rtol=0)
    assert (network.head.weight - start).abs().max() > 1e-4


def test_a_ratio_is_taken_within_each_round():
    assert Result([2, 20, 6]).over(Result([1, 10, 60])) == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [("--json .", "is a folder"), ("--json file/b.json", "file is in the way"), ("--against .", "is no checkout")],
)
def test_the_benchmark_refuses_a_wrong_path_before_it_times_anything(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="2"):
        benchmark.main(["--small", *words.split()])
    assert cause in (said := capsys.readouterr().err) and "Timing" not in said
