"""The words and numbers of a result's summary."""

import math

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.model import Model
from pe_gym.solvers.long_run.loops import Loop

_LOOPS_SHOWN = 3
_STATES_SHOWN = 6


def number(value: float) -> str:
    return f"{value + 0.0:.6g}"


def rounded_up(bound: float) -> str:
    """Two digits, never below the bound itself."""
    text = f"{bound:.1e}"
    if float(text) < bound:
        text = f"{float(text) + 10.0 ** (int(text.partition('e')[2]) - 1):.1e}"
    return text if bound else "0"


def value_range(values: Floats) -> str:
    finite = values[np.isfinite(values)]
    parts = [f"{number(finite.min())} to {number(finite.max())}"] if len(finite) else []
    for name, count in (
        ("inf", np.isposinf(values).sum()),
        ("-inf", np.isneginf(values).sum()),
        ("NaN (no limit)", np.isnan(values).sum()),
    ):
        if count:
            parts.append(f"{name} in {count:,} state{'s' * int(count > 1)}")
    return "; ".join(parts)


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
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in rows)
