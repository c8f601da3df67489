import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Events

from acutance import handlers
from acutance.engine import TrainerEvents
from support import pairs, small_trainer


@given(
    st.lists(st.sampled_from([0.5, 1.0, 1.00001, 2.0, 3.0]), min_size=2, max_size=12), st.integers(0, 2), st.booleans()
)
def test_a_plateau_is_torchs_and_multiplies_with_a_schedule(scores, patience, lowest):
    trainer, network = small_trainer(lr=0.1)
    handlers.ReduceOnPlateau("score", best_is="lowest" if lowest else "highest", patience=patience).attach(trainer)
    handlers.LearningRateSchedule(lambda step: 1 / (step + 1)).attach(trainer)
    twin = torch.optim.SGD(network.parameters(), 0.1)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(twin, "min" if lowest else "max", 0.5, patience)

    @trainer.on(Events.ITERATION_COMPLETED)
    def validate():
        step = trainer.state.iteration
        rate = trainer.state.optimizers["network"].param_groups[0]["lr"]
        assert rate == pytest.approx(twin.param_groups[0]["lr"] / step)
        trainer.state.validation = {"score": scores[step - 1]}
        trainer.fire_event(TrainerEvents.VALIDATION_COMPLETED)
        theirs.step(scores[step - 1])

    assert trainer.run(pairs(1), max_iters=len(scores)).iteration == len(scores)


@given(st.integers(1, 30), st.floats(0.1, 3))
def test_the_polynomial_is_torchs(end, power):
    optimizer = torch.optim.SGD([torch.zeros(1)], 1)
    theirs, ours = torch.optim.lr_scheduler.PolynomialLR(optimizer, end, power), handlers.polynomial(end, power)
    for step in range(end + 3):
        assert ours(step) == pytest.approx(optimizer.param_groups[0]["lr"])
        optimizer.step()
        theirs.step()


@given(st.integers(0, 20), st.integers(1, 9), st.integers(1, 9))
def test_pulses_are_on_for_their_width_in_each_period(start, period, width):
    values = list(map(handlers.pulses(start, period, width), range(start + period)))
    assert not any(values[:start])
    assert sum(values[start:]) == min(width, period)
