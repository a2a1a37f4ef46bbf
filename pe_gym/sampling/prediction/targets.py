"""What each estimator converges to, which is not always the textbook value.

Under a time limit, Monte Carlo averages returns that were cut short. Where state is hidden or the
policy is timed, TD bootstraps from values that do not fit the situation it is in.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, reduce_rows
from pe_gym.errors import ConvergenceError
from pe_gym.exact.evaluation import evaluate
from pe_gym.exact.forecast.flows import flows_of
from pe_gym.exact.process import Process
from pe_gym.limits import MAX_HORIZON
from pe_gym.model import Model
from pe_gym.sampling.prediction.certainty_equivalence import values_of_counts, values_under
from pe_gym.sampling.prediction.estimators import TD_METHODS, Estimator

_NEGLIGIBLE = 1e-16
_MOST_STORED = 50_000_000
_MOST_UPDATES = 2e10
_BLOCK = 256

TEXTBOOK = "the textbook value, with no time limit"


def target_of(process: Process, estimator: Estimator) -> tuple[Floats, str]:
    """The limit at each observation (NaN if no episode acts there), and what to call it."""
    model, gamma, method = process.model, estimator.gamma, estimator.method
    played, index = estimator.other or process, model.observation_index
    size, counts = len(model.distinct_observations), flows_of(process).counts
    acting = np.bincount(process.origins, counts, model.n_states) > 0
    visited = np.bincount(index, acting, size) > 0
    bootstraps = method in (*TD_METHODS, "certainty_equivalence")
    # A state that episodes reach only as they are cut off never gets an estimate to pass back.
    complete = acting[process.moves.successors[~process.moves.done & (counts > 0)]].all()
    markov = process.schedule is None and np.bincount(index, acting).max() == 1
    if method == "certainty_equivalence" and estimator.other is not None:
        complete = complete and not (played.chosen & ~process.taken)[acting].any()
    limit: Floats
    if markov and played.schedule is None and complete and (bootstraps or process.horizon is None):
        values = evaluate(model, played.probabilities, gamma=gamma).values
        limit, name = _totals(model, np.where(acting, values, 0.0)), TEXTBOOK
    elif bootstraps:
        limit, name = _fixed_point(process, estimator, counts), "the method's own fixed point"
    else:
        limit = _mean_returns(process, played, gamma, method == "every_visit")
        cut = "" if process.horizon is None else f", cut at step {process.horizon:,}"
        name = f"the mean return after {'a' if method == 'every_visit' else 'a first'} visit{cut}"
    return np.where(visited, limit, np.nan), name


def _totals(model: Model, by_state: Floats) -> Floats:
    """The sum over the states behind each observation."""
    size = len(model.distinct_observations)
    return np.bincount(model.observation_index, by_state, size).astype(np.float64)


def _fixed_point(process: Process, estimator: Estimator, counts: Floats) -> Floats:
    model, moves, gamma = process.model, process.moves, estimator.gamma
    index, size = model.observation_index, len(model.distinct_observations)
    seen = (index[process.origins], index[moves.successors], moves.rewards, moves.done, counts)
    if estimator.other_probabilities is not None:
        return values_under(
            estimator.other_probabilities, process.pairs % model.n_actions, *seen, gamma
        )
    one_step = values_of_counts(size, *seen, gamma)
    if estimator.method in ("td0", "certainty_equivalence"):
        return one_step

    presence, step = _presence(process), _stepper(process)
    depth = min(estimator.n, len(presence)) if estimator.method == "n_step" else 1
    lam = estimator.lam if estimator.method == "td_lambda" else 0.0
    _require_affordable(process, len(presence), 30 * depth)
    visits = _totals(model, presence.sum(axis=0))

    def expected_update(values: Floats, paid: float) -> Floats:
        """The mean of the method's target over the visits to each observation."""
        guess = values[index][:, None]
        returns, totals = np.repeat(guess, depth, axis=1), np.zeros(model.n_states)
        for t in reversed(range(len(presence))):  # column k holds the (k + 1)-step return
            matrix, rewards = step(t)
            later = np.hstack([(1 - lam) * guess + lam * returns[:, :1], returns[:, :-1]])
            returns = paid * rewards[:, None] + gamma * (matrix @ later)
            totals += presence[t] * returns[:, -1]
        return _totals(model, totals) / np.where(visits > 0, visits, 1)

    return _solved(expected_update, size)


def _solved(update: Callable[[Floats, float], Floats], size: int) -> Floats:
    from scipy.sparse.linalg import LinearOperator, gmres

    def shortfall(values: Any) -> Any:
        return values - update(values, 0.0)

    operator: Any = LinearOperator((size, size), shortfall, dtype=np.float64)
    values, failed = gmres(
        operator, update(np.zeros(size), 1.0), rtol=1e-11, restart=200, maxiter=3
    )
    if failed:
        raise ConvergenceError("no fixed point of this method was found; lower gamma")
    return np.asarray(values, np.float64)


def _mean_returns(process: Process, played: Process, gamma: float, every_visit: bool) -> Floats:
    """Visits come from ``process``, and the returns that follow them from ``played``."""
    model, presence = process.model, _presence(process)
    index, size = model.observation_index, len(model.distinct_observations)
    # Another policy must be followed from every state that the episodes visit.
    onward = played.from_anywhere_in(process)
    steps = len(presence) + len(_presence(onward))
    steps = steps if process.horizon is None else min(steps, process.horizon)
    step, later, to_go = _stepper(onward), np.zeros(model.n_states), np.empty(presence.shape)
    if played.schedule is not None:
        steps = process.horizon or 0
    for t in reversed(range(steps)):
        matrix, rewards = step(t)
        later = rewards + gamma * (matrix @ later)
        if t < len(to_go):
            to_go[t] = later
    if every_visit:
        totals = _totals(model, (presence * to_go).sum(axis=0))
        weights = _totals(model, presence.sum(axis=0))
    else:
        totals, weights = np.zeros(size), np.zeros(size)
        for t, states, arriving in _first_visits(process, presence):
            np.add.at(totals, index[states], arriving * to_go[t, states])
            np.add.at(weights, index[states], arriving)
    return totals / np.where(weights > 0, weights, np.nan)


def _first_visits(process: Process, presence: Floats) -> Iterator[tuple[int, Any, Floats]]:
    """``(step, states, chance that each is where its observation is first seen)``."""
    index, step = process.model.observation_index, _stepper(process, forwards=True)
    visited = np.unique(index[presence.any(axis=0)])
    _require_affordable(process, len(presence), len(visited))
    width = max(min(_BLOCK, _MOST_STORED // (10 * len(index))), 1)
    for first in range(0, len(visited), width):
        # Column j follows the episodes that have not yet seen the block's j-th observation.
        block = visited[first : first + width]
        states, columns = np.nonzero(index[:, None] == block)
        unseen = np.repeat(process.start[:, None], len(block), axis=1)
        for t in range(len(presence)):
            yield t, states, unseen[states, columns]
            unseen[states, columns] = 0
            unseen = step(t)[0] @ unseen


def _presence(process: Process) -> Floats:
    """``(steps, S)``: the chance of acting in each state at each step, until none is left."""
    step, rows = _stepper(process, forwards=True), [process.start]
    seen = np.array(process.start)
    for t in range((process.horizon or MAX_HORIZON) - 1):
        row = step(t)[0] @ rows[-1]
        if (row <= _NEGLIGIBLE * seen).all():
            break
        rows.append(row)
        seen += row
        _require_affordable(process, len(rows), 1)
    return np.array(rows)


def _stepper(process: Process, forwards: bool = False) -> Callable[[int], tuple[Any, Floats]]:
    """``step -> (the matrix of going on, the expected rewards)``."""
    from scipy.sparse import csr_array

    moves = process.moves
    shape = (len(moves.offsets) - 1, moves.n_states)
    columns = (moves.probabilities * ~moves.done, moves.successors, moves.offsets)
    going_on = csr_array(columns, shape, copy=True)
    going_on.sum_duplicates()
    rewards = reduce_rows(np.add, moves.probabilities * moves.rewards, moves.offsets)

    def at(step: int) -> tuple[Any, Floats]:
        matrix = going_on[process.rows(step)]
        return matrix.T.tocsr() if forwards else matrix, rewards[process.rows(step)]

    if process.schedule is not None:
        return at
    always = at(0)
    return lambda _: always


def _require_affordable(process: Process, steps: int, columns: int) -> None:
    moves = process.moves
    # A pass over a tiny model still costs as much as some thousands of updates.
    updates = steps * (min(len(moves.done), moves.n_states**2) * columns + 50_000)
    if steps * moves.n_states > _MOST_STORED or updates > _MOST_UPDATES:
        raise ConvergenceError(
            "the exact limit of this method is too costly to compute for so many states and "
            "steps; roll out with a shorter horizon"
        )
