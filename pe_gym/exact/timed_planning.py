"""The best policy over a fixed number of steps."""

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask, read_only
from pe_gym.exact import induction as inductions
from pe_gym.exact.horizon import proven_over, steps_to_count
from pe_gym.exact.induction import Induction
from pe_gym.exact.playable import beats, usable_actions, with_gap
from pe_gym.exact.problem import q_by_step
from pe_gym.exact.process import Process
from pe_gym.exact.solution import Solution
from pe_gym.model import Model
from pe_gym.policy import Policy
from pe_gym.progress import Progress
from pe_gym.solvers.tolerance import Tolerance

_TIE = 1e-14
_MOST_ROUNDS = 10
_SEARCH_UPDATES = 200_000_000


def plan_over(model: Model, gamma: float, horizon: int | None, tolerance: Tolerance) -> Solution:
    """By backward induction, and where state is hidden, by a search that starts from its answer."""
    steps = steps_to_count(model, horizon)
    induction, actions, tied, rivals = inductions.planned(model, gamma, steps, tolerance.tol)
    # The policy's own values and the optimal ones may lie on opposite sides of those found.
    bounds = 2 * induction.bounds
    seeing = _solution(_process(model, actions), gamma, induction, bounds, tied)
    seeing = proven_over(seeing, induction, tolerance, rivals)
    return _best_playable(seeing, tolerance) if model.has_hidden_state else seeing


def _process(model: Model, actions: Ints) -> Process:
    return Process(model, Policy(model.interface, actions, timed=True), len(actions))


def _solution(
    process: Process, gamma: float, induction: Induction, bounds: Floats, tied: Mask
) -> Solution:
    return Solution(
        process=process,
        gamma=gamma,
        values=induction.values,
        error_bounds=bounds,
        next_values=induction.next_values,
        method="backward_induction",
        sweeps=induction.horizon,
        iterations=induction.horizon,
        optimal_actions=tied,
    )


def _best_playable(seeing: Solution, tolerance: Tolerance) -> Solution:
    """Alternates finding where episodes go and choosing, backwards, what is best for them."""
    model, gamma, best = seeing.model, seeing.gamma, None
    model.required_start("planning with hidden state")
    agreed = model.interface.everywhere(seeing.optimal_actions)[model.interface.index]
    work = (seeing.iterations + 1) * len(model.outcomes.done)
    for _ in range(int(np.clip(_SEARCH_UPDATES // work, 2, _MOST_ROUNDS))):
        process = _process(model, _best_for_visits((best or seeing).process, gamma))
        induction = process.backward(gamma).finish()
        trial = _solution(process, gamma, induction, induction.bounds, agreed & model.available)
        if best is not None and not beats(trial, best):
            break
        best = proven_over(trial, induction, tolerance)
        if not beats(seeing, best):
            break
    assert best is not None
    return with_gap(best, seeing)


def _best_for_visits(visiting: Process, gamma: float) -> Ints:
    """``(H, S)``: for each observation, the action that is best for the states then behind it."""
    model, interface, horizon = visiting.model, visiting.model.interface, visiting.horizon or 0
    unusable, acting = ~usable_actions(model), ~model.terminal
    presence = [(np.flatnonzero(row * acting), row[row * acting > 0]) for row in visiting.forward()]
    actions, q_at = inductions.blank_schedule(model, horizon), q_by_step(model, gamma)
    states, values = np.arange(model.n_states), np.zeros(model.n_states)
    idle = model.available.argmax(axis=1)
    with Progress("searching playable policies", horizon) as progress:
        for step in reversed(range(horizon)):
            weights = 1.0 * acting  # where no episode goes, states count equally
            if step < len(presence):
                visited, chances = presence[step]
                weights[np.isin(interface.index, interface.index[visited], kind="table")] = 0
                weights[visited] = chances
            q = q_at(step, values)
            merits = interface.total(np.where(model.available, q, 0.0) * weights[:, None])
            merits[unusable] = -np.inf
            best = merits.max(axis=1, keepdims=True)
            # A tie goes to what the states did before, which at first is the all-seeing choice.
            pairs = interface.index * model.n_actions + visiting.policy.rules[step]
            votes = np.bincount(pairs, weights, merits.size).reshape(merits.shape)
            chosen = np.where(merits >= best - _TIE * np.abs(best), votes, -1).argmax(axis=1)
            actions[step] = np.where(acting, chosen[interface.index], idle)
            values = q[states, actions[step]]
            progress.update(horizon - step)
    return read_only(actions)
