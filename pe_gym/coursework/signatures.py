"""What a function is for, and what to pass it, from the names of its parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.coursework.cases import Case
from pe_gym.coursework.imitation import THETA, Imitation
from pe_gym.envs.table_env import TableEnv
from pe_gym.model.tables import Table

EVALUATION, IMPROVEMENT = "policy_evaluation", "policy_improvement"
POLICY_ITERATION, VALUE_ITERATION = "policy_iteration", "value_iteration"
KINDS = (EVALUATION, IMPROVEMENT, POLICY_ITERATION, VALUE_ITERATION)
OPTIMAL_CONTROL = "optimal_control"
"""Policy or value iteration, where the name does not tell which. They are checked alike."""

POLICY_FORMS: dict[str, Callable[[Floats], Any]] = {
    "an (S, A) array of probabilities": lambda chances: chances,
    "an action for each state": lambda chances: chances.argmax(axis=1),
    "a function from state to action": lambda chances: lambda s: int(chances[s].argmax()),
    "a dict of dicts of probabilities": lambda chances: {
        s: dict(enumerate(row)) for s, row in enumerate(chances.tolist())
    },
    "a dict from state to action": lambda chances: dict(enumerate(chances.argmax(axis=1).tolist())),
    "a list of actions": lambda chances: chances.argmax(axis=1).tolist(),
    "a function from state to probabilities": lambda chances: lambda s: chances[s],
    "a function pi(s, a) of probabilities": lambda chances: lambda s, a: chances[s, a],
    "a function pi(a, s) of probabilities": lambda chances: lambda a, s: chances[s, a],
}

# Names are compared in lower case, without underscores.
_NAMES = {
    "P": "p mdp model table dynamics transitions transitionprobs transitionprobabilities",
    "env": "env environment",
    "nS": "ns nstates numstates nstate numberofstates",
    "nA": "na nactions numactions naction numberofactions",
    "states": "states",
    "actions": "actions",
    "policy": "policy pi oldpolicy currentpolicy initialpolicy initpolicy",
    "V": "v values value vpi vs valuefunction valuefunc valuefn valuefrompolicy valuetable "
    "statevalues v0 vinit initialvalues",
    "gamma": "gamma γ discount discountfactor discountrate",
    "theta": "theta θ tol tolerance eps epsilon threshold thresh delta",
    "cap": "maxiter maxiters maxiteration maxiterations maxit maxsweeps niter niters "
    "niterations numiter numiters numiterations iterations",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_ENOUGH_SWEEPS = 2000


class UnknownSignature(Exception):
    pass


@dataclass(frozen=True)
class Signature:
    kind: str
    roles: Mapping[str, str]
    """What to pass for each parameter. The others keep their defaults."""

    def takes(self, role: str) -> bool:
        return role in self.roles.values()

    def arguments(self, case: Case, form: str | None) -> dict[str, Any]:
        n_states, n_actions = case.policy.shape
        makers: dict[str, Callable[[], Any]] = {
            "P": lambda: case.P,
            "env": lambda: _CourseEnv(case.P),
            "nS": lambda: n_states,
            "nA": lambda: n_actions,
            "states": lambda: list(range(n_states)),
            "actions": lambda: list(range(n_actions)),
            "policy": lambda: POLICY_FORMS[str(form)](case.policy),
            "V": lambda: policy_values(case) * (self.kind == IMPROVEMENT),
            "gamma": lambda: case.gamma,
            "theta": lambda: THETA,
            "cap": lambda: _ENOUGH_SWEEPS,
        }
        return {name: makers[role]() for name, role in self.roles.items()}


def policy_values(case: Case) -> Floats:
    return np.array(Imitation(case, {}).evaluate(case.policy.tolist()))


def read_signature(name: str, required: Mapping[str, bool], kind: str | None) -> Signature:
    """``required`` tells, for each parameter, whether it lacks a default."""
    known = {p: _ROLES[key] for p in required if (key := p.lower().replace("_", "")) in _ROLES}
    if strays := [p for p in required if required[p] and p not in known]:
        raise UnknownSignature(f"there is nothing to pass for {', '.join(strays)}")
    kind = kind or _kind(name, set(known.values()), {known[p] for p in known if required[p]})
    essential = {"gamma", {EVALUATION: "policy", IMPROVEMENT: "V"}.get(kind, "gamma")}
    if missing := essential - set(known.values()):
        raise UnknownSignature(f"it has no parameter for {' or '.join(sorted(missing))}")
    if not {"P", "env"} & set(known.values()):
        raise UnknownSignature("it has no parameter for P or env")
    # An optional start keeps its default, and so does an improvement's epsilon, which may explore.
    optional = {"policy", "V", "theta"} if kind == IMPROVEMENT else {"policy", "V"}
    left_alone = optional - essential
    return Signature(kind, {p: r for p, r in known.items() if required[p] or r not in left_alone})


def _kind(name: str, roles: set[str], required_roles: set[str]) -> str:
    name = name.lower().replace("iterative", "")
    if "eval" in name:
        return EVALUATION
    if "iter" in name and "value" in name:
        return VALUE_ITERATION
    if "iter" in name and "policy" in name:
        return POLICY_ITERATION
    if "V" in required_roles or ("V" in roles and "improv" in name):
        return IMPROVEMENT
    # Some courses give the name policy_improvement to the whole of policy iteration.
    if "improv" in name:
        return POLICY_ITERATION
    return EVALUATION if "policy" in roles else OPTIMAL_CONTROL


class _CourseEnv(TableEnv):
    """Has the attributes that courses use, including those that Gym has since dropped."""

    def __init__(self, table: Table) -> None:
        super().__init__(table, start=0)
        self._table = table
        self.nS = self.n_states = self.num_states = self.model.n_states
        self.nA = self.n_actions = self.num_actions = self.model.n_actions

    @property
    def P(self) -> Table:
        return self._table

    @property
    def env(self) -> "_CourseEnv":
        return self
