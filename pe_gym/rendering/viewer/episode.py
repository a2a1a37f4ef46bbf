"""One episode, told step by step."""

import numpy as np

from pe_gym.envs import TableEnv
from pe_gym.rendering.digits import brief
from pe_gym.rendering.traces import Problem

_LONGEST = 500


def narrated(problem: Problem, seed: int) -> list[tuple[int, str]]:
    """Each state that the episode is in, with a line about how it got there."""
    model, env = problem.model, TableEnv(problem.model)
    env.reset(seed=seed)
    assert env.s is not None
    told, total = [(env.s, "An episode begins.")], 0.0
    limit = min(model.time_limit or _LONGEST, _LONGEST)
    for step in range(limit):
        action = int(
            env.np_random.choice(np.arange(model.n_actions), p=problem.probabilities[env.s])
        )
        _, reward, ended, _, _ = env.step(action + model.first_action)
        total += problem.gamma**step * reward
        words = f"step {step + 1}: {model.action_name(action)}, reward {brief(reward)}"
        told.append((env.s, f"{words}, return {brief(total)}"))
        if ended:
            return [*told, (env.s, f"Ended at step {step + 1}, with a return of {brief(total)}.")]
    return [*told, (env.s, f"Cut off at step {limit}, with a return of {brief(total)}.")]
