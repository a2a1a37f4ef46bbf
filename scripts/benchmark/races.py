"""``evaluate`` and ``solve`` beside the fastest peer on each workload."""

import math
from functools import partial
from statistics import geometric_mean

import numpy as np
import peers
import workloads as w
from timing import best_time, header, last_report, row, shown, within

import pe_gym as pe

TOL = 1e-8
PATIENCE = 20  # a peer is stopped at this many times our time
LONGEST = 30  # or after this many seconds

EVALUATED = {
    "lake, γ 0.99": w.lake,
    "lake with costs, γ 0.99": w.costly_lake,
    "open grid, γ 1": w.open_grid,
    "open grid, γ 0.9999": partial(w.open_grid, gamma=0.9999),
    "3-D grid, γ 1": partial(w.open_grid, dimensions=3),
    "drift, γ 1": w.drift,
    "corridor, γ 0.9999": w.corridor,
    "queue, γ 0.999": w.queue,
    "random, γ 0.999": w.random_sparse,
    "acyclic, γ 0.999": w.acyclic,
}
# The planning peers refuse γ = 1.
SOLVED = {
    "lake, γ 0.99": w.lake,
    "lake with costs, γ 0.99": w.costly_lake,
    "open grid, γ 0.999": partial(w.open_grid, gamma=0.999),
    "3-D grid, γ 0.99": partial(w.open_grid, gamma=0.99, dimensions=3),
    "drift, γ 0.999": partial(w.drift, gamma=0.999),
    "corridor, γ 0.999": partial(w.corridor, gamma=0.999),
    "queue, γ 0.999": w.queue,
    "random, γ 0.999": w.random_sparse,
    "acyclic, γ 0.999": w.acyclic,
}


def _cases(families, sizes, seed):
    for env_id in ("FrozenLake8x8-v1", w.TAXI):
        yield f"{env_id}, γ 0.99", w.standard(env_id, np.random.default_rng(seed))
    yield "24 actions of 50 outcomes, γ 0.99", w.dense_rows(sizes[0], np.random.default_rng(seed))
    for name, family in families.items():
        for size in sizes:
            yield name, family(size, np.random.default_rng([seed, size]))


def _race(title, families, sizes, seed, ours, backup, trials, heats=False):
    """With ``heats``, the largest size is run only by the peers that finished the one before."""
    header(title, "States", "pe_gym", "Fastest peer", "Its time", "Ratio")
    ratios, finishers = [], []
    for name, work in _cases(families, sizes, seed):
        result, truth = ours(work, TOL), ours(work, TOL / 10).values
        allowed = TOL * max(np.abs(truth).max(), work.model.largest_reward)
        accurate = within(allowed, truth)
        # The reference is ours, so SciPy checks it against the Bellman equation.
        q = work.rewards + work.gamma * (work.transitions @ truth).reshape(work.rewards.shape)
        assert np.abs(backup(work, q) - truth).max() <= allowed / 5, name
        assert accurate(result.values) and result.error_bound <= allowed * 1.001, name
        seconds = best_time(partial(ours, work, TOL), 1.0)

        limit, fastest, peer = min(max(PATIENCE * seconds, 0.5), LONGEST), math.inf, None
        entrants = dict(trials(work, accurate, allowed))
        if heats and len(truth) > 500_000:
            entrants = {label: entrants[label] for label in finishers or list(entrants)[:3]}
        finishers = []
        for label, trial in entrants.items():
            taken = last_report(min(limit, 2 * fastest) + 0.5, *trial)
            fastest, peer = (taken, label) if taken < fastest else (fastest, peer)
            finishers += [label] * (taken < math.inf)
        # Watching a peer's error slows it, so one that was stopped is given the benefit of half.
        ratios.append((fastest if peer else limit / 2) / seconds)
        times = (peer, shown(fastest)) if peer else ("none finished", f"over {shown(limit / 2)}")
        row(name, f"{len(truth):,}", shown(seconds), *times, f"{'>' * (not peer)}{ratios[-1]:.1f}")
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.2f}.")


def evaluate(sizes, seed):
    def ours(work, tol):
        return pe.evaluate(work.model, work.policy, gamma=work.gamma, tol=tol)

    def trials(work, accurate, _):
        for label, (trial, *settings) in peers.EVALUATORS.items():
            yield label, (trial, work, accurate, *settings)

    _race(
        "`evaluate`", EVALUATED, sizes, seed, ours, lambda work, q: (work.policy * q).sum(1), trials
    )


def solve(sizes, seed):
    def ours(work, tol):
        return pe.solve(work.model, gamma=work.gamma, tol=tol)

    def trials(work, accurate, allowed):
        assert work.nested_lists  # built once, for all of mdpsolver's trials
        for label, (trial, *settings) in peers.PLANNERS.items():
            yield label, (trial, work, accurate, allowed, *settings)

    for method in ("pi", "mpi"):  # QuantEcon compiles on first use
        peers.discrete_dp(w.lake(100, np.random.default_rng(seed))).solve(method)
    _race("`solve`", SOLVED, sizes, seed, ours, lambda _, q: q.max(1), trials, heats=True)
