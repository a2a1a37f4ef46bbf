"""``pe-gym forecast``."""

from pe_gym.adapters import as_model
from pe_gym.cli import options
from pe_gym.cli.inputs import open_policy, open_source
from pe_gym.cli.reports import print_result, write_image
from pe_gym.exact.forecast import forecasting

FIELDS = forecasting.Forecast.FIELDS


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
    print_result(result, as_json)
