import pytest
import safetensors.torch
import torch
from ignite.engine import Events
from torch import nn

from acutance import handlers
from acutance.engine import create_evaluator
from acutance.metrics import PSNR
from support import flat, pairs, small_network, small_trainer


def averaged_run(folder, steps, attach_last=False):
    trainer, network = small_trainer()
    evaluator = create_evaluator(trainer.state.task, {"psnr": PSNR()})
    if not attach_last:
        handlers.EMA(0.4).attach(trainer, evaluator)
    handlers.Validation(evaluator, pairs(1)).attach(trainer, Events.ITERATION_COMPLETED(every=2))
    handlers.BestCheckpoints(folder, "psnr", model_file=folder / "best.safetensors").attach(trainer, evaluator)
    handlers.LatestCheckpoint(folder, model_file=folder / "last.safetensors").attach(trainer)
    if attach_last:
        handlers.EMA(0.4).attach(trainer, evaluator)
    handlers.resume(trainer, folder)
    trainer.run(pairs(1), max_iters=steps)
    return trainer, network


def stored(path):
    network = small_network()
    network.load_state_dict(safetensors.torch.load_file(path))
    return network


@pytest.mark.parametrize("attach_last", [False, True])
def test_the_average_is_validated_and_saved_and_training_is_unchanged(tmp_path, attach_last):
    trainer, network = averaged_run(tmp_path, 10, attach_last)
    plain, bare = small_trainer()
    history = [flat(bare)]
    plain.add_event_handler(Events.ITERATION_COMPLETED, lambda: history.append(flat(bare)))
    plain.run(pairs(1), max_iters=10)
    expected = history[0]
    for count, weights in enumerate(history[1:], start=1):
        decay = min(0.4, (1 + count) / (10 + count))
        expected = decay * expected + (1 - decay) * weights

    assert torch.equal(flat(network), flat(bare))
    for name in ("best", "last"):
        torch.testing.assert_close(flat(stored(tmp_path / f"{name}.safetensors")), expected)
    [(source, target)], metric = pairs(1), PSNR()
    metric.update((stored(tmp_path / "last.safetensors")(source), target))
    assert trainer.state.validation["psnr"] == metric.compute()
    (best,) = tmp_path.glob("best-*.pt")
    assert torch.equal(torch.load(best)["modules"]["network"]["0.weight"], bare[0].weight)


def test_the_average_survives_a_resume(tmp_path):
    for folder, steps in (("whole", 7), ("stopped", 3), ("stopped", 7)):
        averaged_run(tmp_path / folder, steps)
    assert torch.equal(*(flat(stored(tmp_path / folder / "last.safetensors")) for folder in ("whole", "stopped")))


def test_counters_are_copied_and_not_averaged():
    trainer, _ = small_trainer(nn.BatchNorm2d(3))
    (average := handlers.EMA()).attach(trainer)
    trainer.run(pairs(3))
    assert average.weights()["network"]["num_batches_tracked"] == 3
