"""Learning about one policy from the episodes of another."""

import reprlib
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.errors import PolicyError
from pe_gym.exact.policies import resolve_policy
from pe_gym.exact.process import Process, process_of
from pe_gym.policy import action_probabilities
from pe_gym.sampling.play.actors import blank_model, by_observation
from pe_gym.sampling.play.episodes import Episodes


def other_policy(
    episodes: Episodes, policy: Any, gamma: float
) -> tuple[Process | None, Floats | None]:
    """The policy's process if there is a model, and unless it is timed, its rows by observation."""
    model = episodes.model
    if model is None:
        if isinstance(policy, str) and policy == "optimal":
            raise PolicyError('the policy "optimal" needs a model, and this env has no exact one')
        return None, _without_model(episodes, policy)
    if len(episodes.distinct_observations) > len(model.distinct_observations):
        raise PolicyError("the episodes saw observations that their model lacks; run compare")
    process = process_of(model, policy, gamma, episodes.horizon)
    if process.probabilities is None:
        if episodes.horizon is None:
            raise PolicyError("a timed policy needs episodes that were played with a horizon")
        return process, None
    return process, by_observation(model, process.probabilities)


def importance_ratios(episodes: Episodes, other: Process | None, rows: Floats | None) -> Floats:
    """π(a|s) / b(a|s) at each step, provided that b can do whatever π does."""
    steps, process = episodes.steps, episodes.process
    if process is None or other is None:
        assert rows is not None
        behaviour = _without_model(episodes, episodes.policy)
        _require_coverage(episodes, (rows > 0) & (behaviour == 0), np.unique(steps.states))
    elif process.probabilities is None:
        raise PolicyError(
            "a timed policy never explores, so its episodes cannot be reweighted; "
            'roll out one that does, such as "uniform"'
        )
    else:
        other.from_anywhere_in(process).require_end("the policy to estimate")
        model = process.model
        behaviour = by_observation(model, process.probabilities)
        wanted = other.chosen & (process.taken.any(axis=1) & ~model.terminal)[:, None]
        missed = np.zeros(behaviour.shape, bool)
        np.logical_or.at(missed, model.observation_index, wanted & (process.probabilities == 0))
        _require_coverage(episodes, missed, np.arange(len(missed)))
    if rows is not None:
        chances = rows[steps.states, steps.actions]
    else:
        assert other is not None and other.schedule is not None
        schedule = by_observation(other.model, other.schedule.T)
        chances = schedule[steps.states, steps.times()] == steps.actions
    ratios: Floats = chances / behaviour[steps.states, steps.actions]
    return ratios


def _without_model(episodes: Episodes, policy: Any) -> Floats:
    """The policy's rows by observation. It need not answer where no episode acted."""
    assert episodes.spaces is not None
    blank = blank_model(episodes.distinct_observations, *episodes.spaces)
    idle = np.bincount(episodes.steps.states, minlength=blank.n_states) == 0
    return action_probabilities(blank.with_terminal(idle), resolve_policy(blank, policy, 1.0))


def _require_coverage(episodes: Episodes, missed: Mask, positions: Ints) -> None:
    if missed[positions].any():
        row, action = np.argwhere(missed[positions])[0]
        raise PolicyError(
            f"the policy to estimate takes action {action + episodes.first_action} at observation "
            f"{reprlib.repr(episodes.distinct_observations[positions[row]])}, which the policy "
            'that played never does; roll out one that explores, such as "uniform"'
        )
