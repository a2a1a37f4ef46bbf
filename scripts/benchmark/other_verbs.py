"""Building, forecasts, horizons and γ = 1, on the same families as the races."""

import math
import tracemalloc
from functools import partial

import numpy as np
from timing import header, in_backups, last_report, row, shown, timed

import pe_gym as pe

HORIZON = 100
LONGEST = 20.0


def _calls(work):
    """At γ = 1 a model that never ends has its gain and bias found too."""
    model = work.model.replace(start=~work.terminal / np.count_nonzero(~work.terminal))
    policy = work.policy_named("ε-greedy")

    def undiscounted(verb, *arguments):
        result = verb(model, *arguments, gamma=1)
        return result.gain, result.bias

    return {
        "`from_arrays`": work.built,
        "`forecast`": partial(pe.forecast, model, policy, gamma=work.gamma),
        f"`evaluate`, {HORIZON} steps": partial(
            pe.evaluate, model, policy, gamma=work.gamma, horizon=HORIZON
        ),
        f"`solve`, {HORIZON} steps": partial(pe.solve, model, gamma=work.gamma, horizon=HORIZON),
        "`evaluate`, γ 1": partial(undiscounted, pe.evaluate, policy),
        "`solve`, γ 1": partial(undiscounted, pe.solve),
    }


def _twice(call):
    """The first run may load compiled loops. NaN stands for an answer that cannot be proven."""
    best = math.inf
    try:
        for _ in range(2):
            yield best
            best = min(best, timed(call)[0])
    except pe.ConvergenceError:
        best = math.nan
    yield best


def _cell(call, work):
    seconds = last_report(LONGEST, _twice, call)
    if math.isfinite(seconds):
        return in_backups(seconds, work.backup_seconds)
    return "ConvergenceError" if math.isnan(seconds) else f"over {shown(LONGEST)}"


def _peak_bytes(call):
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def other(group, built, _):
    for number, (family, work) in enumerate(built):
        calls = _calls(work)
        if not number:
            header(f"Time (backups), {group}", "At γ 1", *calls, "Peak bytes a transition")
        row(
            family.label(work),
            "total" if work.terminal.any() else "average",
            *(_cell(call, work) for call in calls.values()),
            round(_peak_bytes(work.built) / work.transitions.nnz),
        )
