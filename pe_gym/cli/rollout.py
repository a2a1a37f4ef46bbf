"""``pe-gym rollout``, and what the other verbs that play episodes share with it."""

from typing import Annotated, Any

from typer import Option

from pe_gym import sampling
from pe_gym.adapters import as_model
from pe_gym.cli import options
from pe_gym.cli.inputs import open_policy, open_source
from pe_gym.cli.reports import fields_of, print_json, write_image
from pe_gym.errors import ModelError
from pe_gym.model import Model
from pe_gym.sampling.actors import blank_model, numbered
from pe_gym.sampling.rollouts import checked_run, spaces_of

EpisodeCount = Annotated[int, Option("--episodes", help="How many episodes to play.")]
Simulate = Annotated[
    bool, Option("--simulate", help="Play on the env's exact model, which is far faster.")
]
DEFAULT_EPISODES = 1_000
_STEP_FIELDS = ("offsets", "observations", "actions", "rewards", "next_observations", "done")


def rollout(
    source: options.Source,
    policy: options.Policy,
    gamma: Annotated[
        float | None,
        Option("--gamma", help="The discount. Without it, returns are plain totals."),
    ] = None,
    episodes: EpisodeCount = DEFAULT_EPISODES,
    seed: options.Seed = None,
    simulate: Simulate = False,
    q_table: options.QTable = False,
    epsilon: options.Epsilon = 0.0,
    horizon: options.Horizon = None,
    env_args: options.EnvArgs = None,
    as_json: options.Json = False,
    steps: Annotated[bool, Option("--steps", help="Print JSON that lists every step.")] = False,
    image: options.Image = None,
) -> None:
    """Play a policy and summarise its episodes."""
    checked_run(episodes, seed, horizon)
    env = open_source(source, env_args)
    world = as_model(env) if simulate else env
    result = sampling.rollout(
        world,
        open_policy(policy, model_for_policies(world), q_table, epsilon),
        episodes=episodes,
        seed=seed,
        horizon=horizon,
        gamma=gamma,
        keep_steps=steps or image is not None,
    )
    write_image(env, result, image)
    if as_json or steps:
        names = ("lengths", "terminated", "truncated", "gamma", "horizon", "seed")
        returns = result.returns(1.0 if gamma is None else gamma)
        print_json({"returns": returns} | fields_of(result, *names, *_STEP_FIELDS * steps))
    else:
        print(result)


def model_for_policies(world: Any) -> Model:
    """What to read a policy against: the model, or failing that just the env's spaces."""
    try:
        return as_model(world)
    except ModelError:
        seen, actions = spaces_of(world)
        return blank_model(numbered(seen) or [()], seen, actions)
