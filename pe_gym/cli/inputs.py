"""From the words on a command line to a source and a policy."""

import ast
from pathlib import Path
from typing import Any

import gymnasium as gym

from pe_gym.adapters import make_env
from pe_gym.errors import ModelError, PolicyError
from pe_gym.files.python_files import defined_in, python_target, source_in
from pe_gym.model import Model

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def open_source(source: str, env_args: list[str] | None = None) -> gym.Env[Any, Any] | Model:
    """The env or model that SOURCE and ``--env-arg`` name."""
    arguments = dict(map(_env_argument, env_args or ()))
    if target := python_target(source):
        return source_in(*target, arguments)
    path = Path(source)
    if not path.is_file() and (":" in source or not path.suffix or source in gym.registry):
        return make_env(source, **arguments)
    from pe_gym.files.sources import load_source

    return load_source(path, **arguments)


def open_policy(policy: str, model: Model, q_table: bool = False, epsilon: float = 0.0) -> Any:
    """The policy that ``--policy``, ``--q-table`` and ``--epsilon`` name."""
    target = python_target(policy)
    if policy.lower() in ("uniform", "optimal"):
        if q_table or epsilon:
            raise PolicyError(f"--q-table and --epsilon need a Q-table, but the policy is {policy}")
        return policy.lower()
    from pe_gym.files import policies

    if target:
        return policies.as_policy(defined_in(*target, default="policy"), q_table, epsilon)
    if not (q_table or epsilon) and (typed := policies.typed_policy(policy, model)) is not None:
        return typed
    return policies.load_policy(policy, model, q_table=q_table, epsilon=epsilon)


def literal(text: str) -> Any:
    """A number, list, tuple or truth value as Python or JSON writes it. Other text stays text."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return text


def _env_argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip().isidentifier():
        raise ModelError(f"--env-arg is {text!r}; write NAME=VALUE, such as is_slippery=False")
    return name.strip(), literal(value)
