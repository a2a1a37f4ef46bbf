"""Discovery from start to finish: search until the roles hold, merge, assemble, audit."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gymnasium import spaces

from pe_gym.adapters.details import Kept, described, name_of
from pe_gym.adapters.discovery.assembly import assembled
from pe_gym.adapters.discovery.audit import Audit
from pe_gym.adapters.discovery.draws.branches import Brancher
from pe_gym.adapters.discovery.search.exploring import Request, Search
from pe_gym.adapters.discovery.search.graph import Graph
from pe_gym.adapters.discovery.search.masks import Masks, NoMask
from pe_gym.adapters.discovery.search.merging import comparable, merged_blocks
from pe_gym.adapters.discovery.search.replay import Crash, Replayer
from pe_gym.adapters.discovery.search.starts import memory_across_episodes
from pe_gym.adapters.discovery.search.timeless import closed_at_truncation, without_step_count
from pe_gym.adapters.discovery.snapshots.guards import NotConstant
from pe_gym.adapters.discovery.snapshots.roles import Revised, Roles, is_called
from pe_gym.adapters.discovery.snapshots.sandbox import Sandbox, sandboxed
from pe_gym.adapters.wrappers import Env, is_bystander, is_time_limit, layers_of, tightest
from pe_gym.errors import ModelError
from pe_gym.model import Model
from pe_gym.progress import Progress

_AUDIT_STEPS = 500
_AUDIT_STEPS_ON_TRUST = 10_000


def read_model(
    env: Env,
    *,
    named: Sequence[str] | None = None,
    reset_options: dict[str, Any] | None = None,
    max_states: int,
    offered: Callable[[Hashable], Sequence[int]] | None = None,
) -> Model:
    layers: list[Any] = layers_of(env)
    limits = []
    while is_time_limit(layers[0]) or is_bystander(layers[0]):  # nothing inside can see these
        limits.append(layers[0]._max_episode_steps if is_time_limit(layers[0]) else None)
        del layers[0]
    try:
        actions = _actions_of(env)
        seen = getattr(env, "observation_space", None)
        request = Request(offered or (lambda _: actions), tightest(*limits), max_states, seen)
        read = partial(_read_guarded, env, layers[0], named, reset_options)
        try:
            return read(request)
        except Crash:
            masks = Masks(env, actions)
            with suppress(NoMask):
                return read(replace(request, actions=masks.legal_at, masks=masks))
            raise
    except ModelError as error:
        raise ModelError(f"{name_of(env)} has no exact model: {error}") from error.__cause__


def _read_guarded(
    env: Env,
    replayed: Env,
    named: Sequence[str] | None,
    reset_options: dict[str, Any] | None,
    request: Request,
) -> Model:
    guards = {"tables", "arrays"}
    while True:
        try:
            with sandboxed(replayed, guards, reset_options) as sandbox:
                model, kept = _read(sandbox, Roles(named), request, env)
            return described(model, env, kept)
        except NotConstant as written:
            guards.remove(written.guard)


def _actions_of(env: Env) -> range:
    space = getattr(env, "action_space", None)
    if not isinstance(space, spaces.Discrete):
        raise ModelError(
            f"its action_space is {space}; it must be Discrete, so number the actions in a wrapper"
        )
    return range(int(space.start), int(space.start + space.n))


def _read(sandbox: Sandbox, roles: Roles, request: Request, env: Env) -> tuple[Model, Kept]:
    graph = None
    with Progress(f"reading {name_of(env)}") as progress:
        while graph is None:
            replayer = Replayer(sandbox, roles, request.masks)
            search = Search(replayer, Brancher(sandbox.chooser), roles, request)
            with suppress(Revised):
                graph = search.run(progress)
    for name in roles.named or ():
        if not any(is_called(slot, name) for slot in sandbox.inventory.found):
            changing = ", ".join(slot.label for slot in roles.of)
            raise ModelError(f"state= names {name!r}, which it lacks; it changes {changing}")

    longest = graph.cut_at
    if graph.cut_at is not None:
        graph = without_step_count(graph, replayer.nodes)
    observations = [node.observation for node in replayer.nodes]
    if graph.cut_at is not None:
        graph, observations = closed_at_truncation(graph, observations)
    blocks = merged_blocks(graph, observations)
    starts = {comparable((blocks[n], p) for n, p in start.items()) for start in graph.starts}
    if len(starts) > 1:
        raise memory_across_episodes(replayer, graph.starts)
    space = getattr(env, "observation_space", None)
    model = assembled(graph, observations, blocks, space, _actions_of(env)).replace(
        time_limit=tightest(request.time_limit, graph.time_limit), notes=_notes(graph, roles)
    )
    audit = Audit(sandbox, model)
    steps = _AUDIT_STEPS if roles.named is None else _AUDIT_STEPS_ON_TRUST
    if not audit.passes(steps, longest, graph.time_limit):
        raise roles.unrepeatable()
    return model, audit.kept


def _notes(graph: Graph, roles: Roles) -> tuple[str, ...]:
    notes = []
    if graph.cut_at is not None:
        notes.append(
            f"the step count is part of the state, so every value stops at step {graph.cut_at:,}"
        )
    if graph.dropped:
        notes.append(f"unbounded draws drop a tail of at most {graph.dropped * 1.1:.1e} a step")
    if roles.named is not None:
        notes.append(
            f"the state is taken on trust to be {', '.join(roles.named) or 'what is seen'}"
        )
    return tuple(notes)
