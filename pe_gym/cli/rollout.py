"""``pe-gym rollout``, and what the other verbs that play episodes share with it."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from pe_gym import sampling
from pe_gym.adapters import as_model
from pe_gym.cli import options
from pe_gym.cli.inputs import open_policy, open_source
from pe_gym.cli.reports import fields_of, print_json, write_image
from pe_gym.errors import ModelError
from pe_gym.sampling.play.actors import blank_model, numbered
from pe_gym.sampling.play.rollouts import checked_run, spaces_of
from pe_gym.sheets import literal

EpisodeCount = Annotated[int, Option("--episodes", help="How many episodes to play.")]
Simulate = Annotated[
    bool, Option("--simulate", help="Play on the env's exact model, which is far faster.")
]
Start = Annotated[
    str | None,
    Option("--start", metavar="OBSERVATION", help="Start every episode here, such as 13,2,1."),
]
DEFAULT_EPISODES = 1_000
_ANYWHERE = "any observation"  # stands for those of a space that cannot be listed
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
        open_playable(policy, world, q_table, epsilon),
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


def open_playable(policy: str, world: Any, q_table: bool = False, epsilon: float = 0.0) -> Any:
    """``open_policy``, but for an env with no model, read against its spaces alone."""
    try:
        model = as_model(world)
    except ModelError:
        seen, actions = spaces_of(world)
        model = blank_model(numbered(seen) or [_ANYWHERE], seen, actions)
    chosen = open_policy(policy, model, q_table, epsilon)
    if isinstance(chosen, dict) and _ANYWHERE in chosen:
        return lambda _: chosen[_ANYWHERE]
    return chosen


def listed_values(text: str | None, read: Callable[[str], Any] = literal) -> Any:
    """An option's one value, or the list of those that commas separate."""
    if text is None:
        return None
    values = [read(part) for part in text.split(",")]
    return values if len(values) > 1 else values[0]
