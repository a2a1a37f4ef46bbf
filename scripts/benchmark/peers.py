"""The peers, each at the loosest setting that reaches the true accuracy.

A trial yields ``inf`` when set up, and then its best time so far. Building a peer's model is not
timed, and neither is building ours.
"""

import math
from contextlib import suppress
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


def _timed(call):
    best = math.inf
    yield best
    for _ in range(2):
        best = min(best, best_time(call, 0.1))
        yield best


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
        yield from _timed(lambda: linalg.spsolve(*system()))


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
        yield from _timed(lambda: iterate(*system(), max(count, 1), None))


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


def _loosest(prepare, accurate, allowed):
    """``prepare(tolerance)`` gives the call to time. Loosens while it passes, else tightens."""
    best = math.inf
    for factors in ((1, 10, 100, 1000), (0.1, 0.01)):
        for factor in factors:
            solve, read = prepare(allowed * factor)
            yield best
            began = perf_counter()
            answer = solve()
            seconds = perf_counter() - began
            passed = accurate(read(answer))
            best = min(best, seconds) if passed else best
            yield best
            if passed == (factor < 1):
                break
        if best < math.inf:
            return


def quantecon(work, accurate, allowed, method, k=20):
    problem = discrete_dp(work)

    def prepare(epsilon):
        options = {"epsilon": 2 * epsilon, "max_iter": _MOST_ITERATIONS, "k": k}
        return lambda: problem.solve(method, **options), lambda answer: answer.v

    return _loosest(prepare, accurate, allowed)


def mdpsolver(work, accurate, allowed, algorithm, update, parallel):
    import mdpsolver

    def prepare(tolerance):
        problem = mdpsolver.model()  # a model that has been solved would start from its answer
        rewards, chances, successors = work.nested_lists
        problem.mdp(work.gamma, rewards, tranMatProbs=chances, tranMatColumns=successors)
        return (
            lambda: problem.solve(algorithm, tolerance, update, parallel=parallel),
            lambda _: np.array(problem.getValueVector()),
        )

    return _loosest(prepare, accurate, allowed)


PLANNERS = {
    "QuantEcon MPI": (quantecon, "mpi"),
    "mdpsolver MPI, Gauss-Seidel": (mdpsolver, "mpi", "gs", False),
    "QuantEcon PI": (quantecon, "pi"),
    "mdpsolver MPI, threads": (mdpsolver, "mpi", "standard", True),
    "mdpsolver MPI": (mdpsolver, "mpi", "standard", False),
    "mdpsolver VI, Gauss-Seidel": (mdpsolver, "vi", "gs", False),
    "mdpsolver PI": (mdpsolver, "pi", "standard", True),
    "QuantEcon VI": (quantecon, "vi"),
}
