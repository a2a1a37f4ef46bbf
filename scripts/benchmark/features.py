"""Each feature on a lake and on one ten times larger, from Python and from the command line."""

import json
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import synthetic
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from processes import python
from timing import best_time, header, row, shown

import pe_gym as pe

SIDES = (32, 100)


def _jobs(side, seed, folder):
    """For each feature, the call and the command line that does the same."""
    rows = generate_random_map(side, 0.9, seed)
    env = gym.make("FrozenLake-v1", desc=rows)
    model = pe.from_env(env)
    result = pe.evaluate(model, "uniform", gamma=0.99)
    lake, saved, picture = folder / "lake.txt", folder / "lake.json", folder / "lake.png"
    lake.write_text("\n".join(rows))
    pe.save_model(model, saved)
    np.savetxt(folder / "policy.csv", result.probabilities, delimiter=",")
    (folder / "policy.json").write_text(json.dumps(result.probabilities.tolist()))
    uniform, count = ("--policy", "uniform", "--gamma", 0.99), side**2
    episodes = pe.rollout(model, "uniform", episodes=count, seed=seed)
    jobs = {
        "`forecast`": (
            partial(pe.forecast, model, "uniform", gamma=0.99),
            ("forecast", lake, *uniform),
        ),
        "`estimate`, TD(λ), an episode a state": (
            partial(pe.estimate, episodes, gamma=0.99, method="td_lambda"),
            (
                "estimate",
                lake,
                *uniform,
                "--episodes",
                count,
                "--method",
                "td_lambda",
                "--seed",
                seed,
            ),
        ),
        "`discover`": (partial(pe.discover, env), None),
        "`render`": (
            partial(pe.render, env, result, picture),
            ("evaluate", lake, *uniform, "--image", picture),
        ),
        "`load_model`": (partial(pe.load_model, saved), ("evaluate", saved, *uniform)),
    }
    for kind in ("csv", "json"):
        path = folder / f"policy.{kind}"
        command = "evaluate", lake, "--policy", path, "--gamma", 0.99
        jobs[f"`load_policy`, {kind.upper()}"] = partial(pe.load_policy, path), command
    return jobs


def features(_, seed):
    sizes = [f"{side**2:,} states" for side in SIDES]
    header("Feature", *(f"{way}, {size}" for way in ("Python", "Command") for size in sizes))
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        jobs = [_jobs(side, seed, Path(f)) for side, f in zip(SIDES, (small, large), strict=True)]
        for name in jobs[0]:
            calls, commands = zip(*(each[name] for each in jobs), strict=True)
            runs = [command and partial(python, "-m", "pe_gym", *command) for command in commands]
            row(name, *(shown(best_time(run, 1)) if run else "" for run in (*calls, *runs)))

    def refuse_cart_pole():
        try:
            pe.from_env("CartPole-v1")
        except pe.ModelError:
            return
        raise AssertionError("CartPole has no finite model")

    header("Building a model", "Time")
    for name, call in {
        "Fickle Taxi, discovered": partial(pe.from_env, synthetic.TAXI, fickle_passenger=True),
        "Blackjack": partial(pe.from_env, "Blackjack-v1"),
        "CartPole, refused": refuse_cart_pole,
        "Jack's car rental, built and solved": partial(pe.solve, "pe_gym/CarRental-v0", gamma=0.9),
    }.items():
        row(name, shown(best_time(call, 1)))
