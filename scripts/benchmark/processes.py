"""Whole processes: start-up, compiling, and the largest model."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import synthetic
from timing import best_time, header, row, shown

import pe_gym as pe

_COMPILING = """
import sys, time, numpy, synthetic, pe_gym
work = getattr(synthetic, sys.argv[1])(100_000, numpy.random.default_rng(0))
model, began = work.model, time.perf_counter()
eval(sys.argv[2])
print(time.perf_counter() - began)
"""


def python(*arguments, **variables):
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def start_up(*_):
    header("`pe-gym evaluate`, uniform, γ 0.99", "pe_gym", "Bare process", "Ratio")
    for env_id in ("FrozenLake-v1", "FrozenLake8x8-v1", synthetic.TAXI):
        command = "-m", "pe_gym", "evaluate", env_id, "--policy", "uniform", "--gamma", "0.99"
        bare = f"import gymnasium, scipy.sparse.linalg; gymnasium.make({env_id!r})"
        with tempfile.TemporaryDirectory() as cache:
            ours = best_time(partial(python, *command, NUMBA_CACHE_DIR=cache), 2)
            assert not os.listdir(cache), "a first run would have had to compile"
        theirs = best_time(partial(python, "-c", bare), 2)
        row(env_id, shown(ours), shown(theirs), f"{ours / theirs:.2f}")

    header("First call in a process, 10⁵ states", "Compiling", "From the cache")
    evaluate = "pe_gym.evaluate(model, work.policy, gamma=work.gamma)"
    for name, family, call in (
        ("`evaluate`, lake", "lake", evaluate),
        ("`evaluate`, open grid", "open_grid", evaluate),
        ("`solve`, lake", "lake", "pe_gym.solve(model, gamma=work.gamma)"),
    ):
        with tempfile.TemporaryDirectory() as cache:
            variables = {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(Path(__file__).parent)}
            row(
                name,
                *(shown(float(python("-c", _COMPILING, family, call, **variables))) for _ in "12"),
            )


def scale(_, seed):
    header(
        "Lake from arrays, γ 0.99", "`from_arrays`", "`evaluate`", "Peak memory, inputs included"
    )
    for size in (10**6, 10**7):
        printed = python(__file__, size, seed).split()
        row(
            f"{size:,} states",
            *(shown(float(s)) for s in printed[:2]),
            f"{float(printed[2]):.2f} GB",
        )


def _largest(size, seed):
    import resource

    warm = synthetic.lake(100_000, np.random.default_rng(seed))
    pe.evaluate(warm.model, warm.policy, gamma=0.99)
    work = synthetic.lake(size, np.random.default_rng(seed))
    began = perf_counter()
    model = work.model
    built = perf_counter()
    result = pe.evaluate(model, work.policy, gamma=0.99)
    assert result.error_bound <= 1e-8
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(built - began, perf_counter() - built, peak / 1e9)


if __name__ == "__main__":
    _largest(*map(int, sys.argv[1:]))
