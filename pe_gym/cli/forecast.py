"""``pe-gym forecast``."""

from pe_gym.adapters import as_model
from pe_gym.cli import options
from pe_gym.cli.inputs import open_policy, open_source
from pe_gym.cli.reports import fields_of, print_json, write_image
from pe_gym.exact.forecast import forecasting

FIELDS = (
    *("mean", "std", "length", "terminated", "truncated", "endless", "endings", "named_endings"),
    *("visits", "textbook_value", "gamma", "horizon"),
)


def forecast(
    source: options.Source,
    policy: options.Policy,
    gamma: options.Gamma,
    q_table: options.QTable = False,
    epsilon: options.Epsilon = 0.0,
    horizon: options.Horizon = None,
    env_args: options.EnvArgs = None,
    as_json: options.Json = False,
    image: options.Image = None,
) -> None:
    """What episodes will show, computed exactly.

    The return and its spread, the length and the endings, under the env's time limit.
    """
    env = open_source(source, env_args)
    model = as_model(env)
    chosen = open_policy(policy, model, q_table, epsilon)
    result = forecasting.forecast(model, chosen, gamma=gamma, horizon=horizon)
    write_image(env, result, image)
    if as_json:
        print_json(fields_of(result, *FIELDS))
    else:
        print(result)
