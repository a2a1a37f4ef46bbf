"""``pe-gym evaluate``."""

from pe_gym.adapters import as_model
from pe_gym.cli import options
from pe_gym.cli.inputs import open_policy, open_source
from pe_gym.cli.reports import fields_of, print_json, write_image
from pe_gym.exact import evaluation


def evaluate(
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
    """The exact value of a policy, with a proven error bound."""
    env = open_source(source, env_args)
    model = as_model(env)
    chosen = open_policy(policy, model, q_table, epsilon)
    result = evaluation.evaluate(model, chosen, gamma=gamma, horizon=horizon)
    write_image(env, result, image)
    if as_json:
        print_json(fields_of(result, "values", "q", "start_value", "error_bound", "method"))
    else:
        print(result)
