"""The peers, each at the loosest setting that reaches the true accuracy.

A trial yields ``inf`` when set up, and then its best time so far. Building a peer's model is not
timed, and neither is building ours.
"""

import math
from contextlib import suppress
from itertools import pairwise
from time import perf_counter

import numpy as np
import pyamg
from quantecon.markov import DiscreteDP
from scipy import sparse
from scipy.sparse import linalg
from timing import best_time

_MOST_ITERATIONS = 100_000


class _Accurate(Exception):
    pass


def _system_builder(work):
    n, actions = work.rewards.shape
    going = sparse.diags_array(np.repeat(~work.terminal, actions) * 1.0) @ work.transitions

    def system():
        offsets = np.arange(0, n * actions + 1, actions, dtype=np.int32)
        columns = np.arange(n * actions, dtype=np.int32)
        mixing = sparse.csr_array((work.policy.ravel(), columns, offsets), shape=(n, n * actions))
        matrix = sparse.eye_array(n, format="csr") - work.gamma * (mixing @ going)
        return matrix, mixing @ work.rewards.ravel()

    return system


def spsolve(work, accurate):
    system = _system_builder(work)
    yield math.inf
    if accurate(linalg.spsolve(*system())):
        yield math.inf
        yield best_time(lambda: linalg.spsolve(*system()))


def _fewest_iterations(work, accurate, iterate):
    """Watches the true error once, and then times exactly as many iterations as it took."""
    system, count = _system_builder(work), 0

    def watch(values):
        nonlocal count
        count += 1
        if accurate(values) or not np.isfinite(values[0]):
            raise _Accurate

    yield math.inf
    with suppress(_Accurate), np.errstate(all="ignore"):
        iterate(*system(), _MOST_ITERATIONS, watch)
    yield math.inf
    if accurate(iterate(*system(), max(count, 1), None)):
        yield math.inf
        yield best_time(lambda: iterate(*system(), max(count, 1), None))


def bicgstab(work, accurate):
    def iterate(matrix, rewards, count, watch):
        # A tiny start everywhere: from zero, BiCGSTAB breaks down when few states pay.
        start = 1e-9 * np.sin(np.arange(len(rewards))) if np.count_nonzero(rewards) < 99 else None
        return linalg.bicgstab(matrix, rewards, start, rtol=0, maxiter=count, callback=watch)[0]

    return _fewest_iterations(work, accurate, iterate)


def multigrid(work, accurate, accel):
    def iterate(matrix, rewards, count, watch):
        solver = pyamg.ruge_stuben_solver(matrix)
        return solver.solve(
            rewards, tol=1e-30, maxiter=min(count, 300), accel=accel, callback=watch
        )

    return _fewest_iterations(work, accurate, iterate)


EVALUATORS = {
    "SciPy BiCGSTAB": (bicgstab,),
    "PyAMG": (multigrid, None),
    "PyAMG, BiCGSTAB": (multigrid, "bicgstab"),
    "SciPy spsolve": (spsolve,),
}


def discrete_dp(work):
    n, actions = work.rewards.shape
    states, choices = np.divmod(np.arange(n * actions), actions)
    matrix = sparse.csr_matrix(work.transitions)
    return DiscreteDP(work.rewards.ravel(), matrix, work.gamma, states, choices)


def _loosest(run, accurate, allowed):
    """``run(tolerance)`` gives values and seconds. Tightens until it passes, then loosens."""
    yield math.inf
    best = math.inf
    for factors in ((1, 10, 100, 1000), (0.1, 0.01)):
        for factor in factors:
            values, seconds = run(allowed * factor)
            passed = accurate(values)
            best = min(best, seconds) if passed else best
            yield best
            if passed == (factor < 1):
                break
        if best < math.inf:
            return


def quantecon(work, accurate, allowed, method, k=20):
    problem = discrete_dp(work)

    def run(epsilon):
        began = perf_counter()
        values = problem.solve(method, epsilon=2 * epsilon, max_iter=_MOST_ITERATIONS, k=k).v
        return values, perf_counter() - began

    return _loosest(run, accurate, allowed)


def mdpsolver(work, accurate, allowed, algorithm, update):
    import mdpsolver

    matrix, actions = work.transitions, work.rewards.shape[1]

    def nested(column):
        flat = column.tolist()
        rows = [flat[a:b] for a, b in pairwise(matrix.indptr.tolist())]
        return [rows[first : first + actions] for first in range(0, len(rows), actions)]

    lists = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}
    rewards = work.rewards.tolist()

    def run(tolerance):
        problem = mdpsolver.model()  # a model that has been solved would start from its answer
        problem.mdp(discount=work.gamma, rewards=rewards, **lists)
        began = perf_counter()
        problem.solve(algorithm=algorithm, tolerance=tolerance, update=update)
        seconds = perf_counter() - began
        return np.array(problem.getValueVector()), seconds

    return _loosest(run, accurate, allowed)


PLANNERS = {
    "QuantEcon MPI": (quantecon, "mpi"),
    "mdpsolver MPI": (mdpsolver, "mpi", "standard"),
    "mdpsolver MPI, Gauss-Seidel": (mdpsolver, "mpi", "gs"),
    "mdpsolver VI, Gauss-Seidel": (mdpsolver, "vi", "gs"),
    "mdpsolver PI": (mdpsolver, "pi", "standard"),
    "QuantEcon PI": (quantecon, "pi"),
    "QuantEcon VI": (quantecon, "vi"),
}
