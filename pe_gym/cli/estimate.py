"""``pe-gym estimate``."""

from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from pe_gym import sampling
from pe_gym.adapters import as_model
from pe_gym.cli import options
from pe_gym.cli.inputs import open_source
from pe_gym.cli.reports import fields_of, print_json, write_image
from pe_gym.cli.rollout import DEFAULT_EPISODES, EpisodeCount, Simulate, open_playable
from pe_gym.errors import ConvergenceError, ModelError
from pe_gym.sampling.play.rollouts import checked_run
from pe_gym.sampling.prediction.estimators import METHODS, checked_methods


def estimate(
    source: options.Source,
    policy: options.Policy,
    gamma: options.Gamma,
    methods: Annotated[
        list[str] | None,
        Option("--method", help=f"{', '.join(METHODS)}. Repeat it for more; the default is all."),
    ] = None,
    episodes: EpisodeCount = DEFAULT_EPISODES,
    seed: options.Seed = None,
    simulate: Simulate = False,
    target_policy: Annotated[
        str | None,
        Option("--target-policy", metavar="POLICY", help="Estimate this one while --policy plays."),
    ] = None,
    alpha: Annotated[
        float | None, Option("--alpha", help="A fixed step size for TD, in place of a fading one.")
    ] = None,
    n: Annotated[int | None, Option("--n", help="The steps of n-step TD.  [default: 4]")] = None,
    lam: Annotated[float | None, Option("--lam", help="TD's lambda.  [default: 0.8]")] = None,
    curves: Annotated[
        bool, Option("--curves", help="Show the error as episodes grow, even for one method.")
    ] = False,
    q_table: options.QTable = False,
    epsilon: options.Epsilon = 0.0,
    horizon: options.Horizon = None,
    env_args: options.EnvArgs = None,
    as_json: options.Json = False,
    image: options.Image = None,
) -> None:
    """Learn values from episodes, by Monte Carlo or TD.

    One --method gives its values and its error. Several, or none, give each method's error
    against the exact values as episodes grow.
    """
    checked_run(episodes, seed, horizon)
    settings: dict[str, Any] = {"policy": target_policy, "alpha": alpha, "n": n, "lam": lam}
    names = checked_methods(methods or None, settings)
    env = open_source(source, env_args)
    world = as_model(env) if simulate else env
    if target_policy is not None:
        settings["policy"] = open_playable(target_policy, world)
    chosen = open_playable(policy, world, q_table, epsilon)
    played = sampling.rollout(
        world, chosen, episodes=episodes, seed=seed, horizon=horizon, gamma=gamma
    )
    result: sampling.Estimate | sampling.LearningCurves
    if len(names) == 1 and not curves:
        result = sampling.estimate(played, gamma=gamma, method=names[0], **settings)
    else:
        result = sampling.learning_curves(played, gamma=gamma, methods=names, **settings)
    write_image(env, result, image)
    if as_json:
        print_json(_fields(result))
    else:
        print(result)


def _fields(result: sampling.Estimate | sampling.LearningCurves) -> dict[str, Any]:
    if isinstance(result, sampling.LearningCurves):
        estimates = {method: _fields(found) for method, found in result.estimates.items()}
        return fields_of(result, "episodes", "errors") | {"estimates": estimates}
    names = ("method", "gamma", "observations", "values", "visits", "stderr", "start_value")
    exact = dict.fromkeys(("target", "target_name", "error"))
    with suppress(ModelError, ConvergenceError):  # they stay null where no limit can be computed
        exact = fields_of(result, *exact)
    return fields_of(result, *names) | exact
