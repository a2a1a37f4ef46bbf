"""The textbook's sweeps, iterate by iterate, against the same arithmetic in fractions."""

from fractions import Fraction
from itertools import islice

import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pe_gym as pe
from pe_gym.solvers.textbook import sweep_bounds


@pytest.mark.parametrize("method", ["in_place", "two_array"])
@settings(max_examples=50)
@given(table=oracle.tables(), gamma=st.sampled_from([0.3, 0.9]), data=st.data())
def test_each_iterate_and_its_delta_are_the_books(method, table, gamma, data):
    order = data.draw(st.permutations(range(len(table))))
    weights = {
        s: {a: data.draw(st.integers(0, 3)) + (a == min(table[s])) for a in table[s]} for s in table
    }
    pi = {
        s: {a: Fraction(w, sum(row.values())) for a, w in row.items()} for s, row in weights.items()
    }
    model, (moves, rewards) = pe.Model(table), oracle.chain(table, pi, gamma)
    policy = [[float(pi[s].get(a, 0)) for a in range(model.n_actions)] for s in table]
    values = [0 if ends else 7 for ends in model.terminal]
    run = pe.sweeps(model, policy, gamma=gamma, method=method, order=order, initial=7, theta=1e-9)
    for sweep in islice(run, 5):
        previous = list(values)
        read = values if method == "in_place" else previous
        for s in order:
            values[s] = rewards[s] + sum(p * v for p, v in zip(moves[s], read, strict=True))
        oracle.assert_within(sweep.values, values, 1e-13)
        delta = max(abs(new - old) for new, old in zip(values, previous, strict=True))
        assert sweep.delta == pytest.approx(float(delta), abs=1e-13)


@pytest.mark.parametrize("method", ["in_place", "two_array"])
def test_the_named_method_answers_with_its_own_last_sweep(method, monkeypatch):
    monkeypatch.delattr(sweep_bounds, "solve_chain")
    *_, last = pe.sweeps("FrozenLake-v1", "uniform", gamma=0.9, method=method, theta=1e-300)
    result = pe.evaluate("FrozenLake-v1", "uniform", gamma=0.9, method=method)
    run = pe.sweeps("FrozenLake-v1", "uniform", gamma=0.9, method=method, theta=1e-300)
    own = next(islice(run, result.sweeps - 1, None))
    assert result.values.tolist() == own.values.tolist() != last.values.tolist()
