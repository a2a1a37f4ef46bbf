"""The words and numbers of a result's summary."""

import math

from pe_gym.model import Model
from pe_gym.results import Table, as_text, number, rounded_up, value_range
from pe_gym.solvers.long_run.loops import Loop

__all__ = ["aligned", "loop_rows", "number", "rounded_up", "value_range"]

_LOOPS_SHOWN = 3
_STATES_SHOWN = 6


def loop_rows(model: Model, loops: tuple[Loop, ...], n_loops: int) -> list[tuple[str, str]]:
    rows = []
    for loop in loops[:_LOOPS_SHOWN]:
        names = ", ".join(str(model.observations[s]) for s in loop.states[:_STATES_SHOWN])
        if len(loop.states) > _STATES_SHOWN:
            names += f", ... ({len(loop.states):,} in all)"
        effects = {0.0: "pays nothing", math.inf: "gains for ever", -math.inf: "loses for ever"}
        effect = effects.get(loop.total, "gains and loses, with no limit")
        rows.append(("endless loop", f"state{'s' * (len(loop.states) > 1)} {names}: {effect}"))
    if n_loops > len(rows):
        rows.append(("other loops", f"{n_loops - len(rows):,}"))
    return rows


def aligned(rows: list[tuple[str, str]]) -> str:
    return as_text(Table(rows))
