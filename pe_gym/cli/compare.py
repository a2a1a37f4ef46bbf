"""``pe-gym compare``."""

from typing import Annotated

from typer import Exit, Option

from pe_gym import sampling
from pe_gym.adapters import as_model
from pe_gym.cli import options
from pe_gym.cli.failures import CHECK_FAILED
from pe_gym.cli.forecast import FIELDS as FORECAST_FIELDS
from pe_gym.cli.inputs import open_policy, open_source
from pe_gym.cli.reports import fields_of, print_json, write_image
from pe_gym.cli.rollout import DEFAULT_EPISODES, EpisodeCount
from pe_gym.sampling.comparing.claims import claimed_model
from pe_gym.sampling.play.rollouts import checked_run

_FIELDS = (
    *("agrees", "exact", "sampled", "interval", "checks", "contradictions"),
    *("pairs_tried", "pairs_untried", "notes"),
)


def compare(
    source: options.Source,
    policy: options.Policy,
    gamma: options.Gamma,
    episodes: EpisodeCount = DEFAULT_EPISODES,
    seed: options.Seed = None,
    model: Annotated[
        str | None,
        Option("--model", metavar="SOURCE", help="Test this model in place of the env's own."),
    ] = None,
    q_table: options.QTable = False,
    epsilon: options.Epsilon = 0.0,
    horizon: options.Horizon = None,
    env_args: options.EnvArgs = None,
    as_json: options.Json = False,
    image: options.Image = None,
) -> None:
    """Exact beside sampled, with a verdict.

    Plays the policy on the real env, and tests the return, the length, the endings and each
    action's outcomes against the model. Exits 0 if they agree and 1 if not.
    """
    checked_run(episodes, seed, horizon)
    env = open_source(source, env_args)
    table = None if model is None else as_model(open_source(model))
    chosen = open_policy(policy, claimed_model(env, table), q_table, epsilon)
    result = sampling.compare(
        env, chosen, gamma=gamma, episodes=episodes, seed=seed, model=table, horizon=horizon
    )
    write_image(env, result, image)
    if as_json:
        forecast = fields_of(result.forecast, *FORECAST_FIELDS)
        print_json(fields_of(result, *_FIELDS) | {"episodes": episodes, "forecast": forecast})
    else:
        print(result)
    if not result.agrees:
        raise Exit(CHECK_FAILED)
