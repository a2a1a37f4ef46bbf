from collections import defaultdict

import numpy as np
import pytest
from pytest import approx
from sampled import BEST, lake

import pe_gym as pe
from pe_gym.learning import Tracker

ACTING = ~lake().terminal


def test_values_regret_and_the_table():
    tracker = Tracker("FrozenLake-v1", gamma=0.99)
    tracker.record("uniform", step=0)
    assert tracker.record(BEST, step=1000).regret == approx(0, abs=1e-8)
    assert tracker.steps.tolist() == [0, 1000]
    assert tracker.values == approx([0.01235613733, 0.542025932])
    assert tracker.regret[0] == approx(0.529669795) and np.isnan(tracker.critic_errors).all()
    assert "1,000" in str(tracker) and tracker.to_csv().startswith("step,value,regret")


def test_a_horizon():
    tracker = Tracker(lake(), gamma=1, horizon=100)
    assert tracker.record(BEST, step=0)[1:3] == approx((0.7401648978, 0.00402539), abs=1e-8)
    longer = pe.evaluate(lake(), BEST, gamma=1, horizon=200).start_value
    assert Tracker(lake(), gamma=1, horizon=200).record(BEST, step=0).value == approx(longer)


def test_every_form_of_critic():
    tracker, exact = Tracker(lake(), gamma=0.9), pe.evaluate(lake(), BEST, gamma=0.9)
    off = exact.values + 0.5
    off[~ACTING] = 99  # no episode acts there
    forms = (off, dict(enumerate(off)), lambda batch: off[batch, None], exact.q - 0.5)
    for critic in forms:
        assert tracker.record(BEST, step=0, critic=critic).critic_error == approx(0.5)
    blank = tracker.record(BEST, step=0, critic=defaultdict(float))
    assert blank.critic_error == approx(np.sqrt(np.mean(exact.values[ACTING] ** 2)))
    for wrong in (np.zeros(5), lambda batch: np.zeros((len(batch), 3))):
        with pytest.raises(ValueError, match="the critic"):
            tracker.record(BEST, step=0, critic=wrong)
    assert len(tracker.steps) == 5


def test_torch_networks_are_left_as_they_were():
    torch = pytest.importorskip("torch")
    actor, critic = torch.nn.Embedding(16, 4), torch.nn.Embedding(16, 1)
    found = Tracker(lake(), gamma=0.9).record(actor, step=0, critic=critic, output="logits")
    exact = pe.evaluate(lake(), actor.weight.double().softmax(1).detach().numpy(), gamma=0.9)
    errors = (critic.weight.detach().numpy()[:, 0] - exact.values)[ACTING]
    assert (found.value, found.critic_error) == approx(
        (exact.start_value, np.mean(errors**2) ** 0.5)
    )
    assert critic.training
