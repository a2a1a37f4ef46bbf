import json

import numpy as np
import oracle
import pytest
from hypothesis import given
from scipy import sparse

import pe_gym as pe

END = [(1.0, 0, 0, True)]


def test_entries_merge_only_when_all_three_fields_agree():
    row = [(0.25, 0, 1, False), (0.25, 0, 1, False), (0.25, 0, 2, False), (0.25, 0, 1, True)]
    model = pe.Model([[[*row, (0.0, 0, 9, False)]]])
    assert model.P == {0: {0: [(0.5, 0, 1, False), (0.25, 0, 2, False), (0.25, 0, 1, True)]}}
    assert model.largest_reward == 2


def test_numpy_scalars_come_back_as_plain_numbers():
    entry = (np.float32(1), np.int64(0), np.int8(-1), np.True_)
    table = pe.Model({np.int64(0): {np.int64(2): [entry], 0: END}}).P
    assert json.dumps(table) == '{"0": {"0": [[1.0, 0, 0.0, true]], "2": [[1.0, 0, -1.0, true]]}}'


@given(oracle.tables())
def test_a_table_survives_a_round_trip(table):
    once = pe.Model(table).P
    assert [list(once[s]) for s in once] == [list(table[s]) for s in table]
    assert once == pe.Model(once).P


def test_a_sum_within_rounding_is_normalised():
    model = pe.Model([[[(0.3333333, 0, 1, False)] * 2 + [(0.3333333, 0, 1, True)]]])
    assert pe.evaluate(model, [0], gamma=1).values[0] == pytest.approx(3, abs=1e-12)


def test_a_model_cannot_be_changed():
    model = pe.Model([[END]], start=0)
    for array in (*model.outcomes[1:], model.start, model.expected_rewards):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_state_with_no_actions_is_terminal():
    model = pe.Model({0: {1: [(1.0, 1, 5, True)]}, 1: {}})
    assert pe.evaluate(model, "uniform", gamma=1).values.tolist() == [5, 0]
    assert model.terminal.tolist() == [False, True]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[END, [(0.9, 0, 0, True)]]], r"P\[0\]\[1\] sums to 0.9"),
        ([[END, []]], r"P\[0\]\[1\] sums to 0;"),
        ([[[(1.2, 0, 0, True), (-0.2, 0, 0, True)]]], "has probability -0.2"),
        ([[[(np.nan, 0, 0, True)]]], "has probability nan"),
        ([[END], [[(1.0, 2, 0, False)]]], r"P\[1\]\[0\] leads to state 2"),
        ([[[(1.0, -1, 0, False)]]], "leads to state -1"),
        ([[END], [[(1.0, 0.5, 0, False)]]], "leads to state 0.5"),
        ([[[(1.0, 0, np.inf, True)]]], "pays inf"),
        ([[[(1.0, 0, 0, 7)]]], "has done = 7"),
        ([[[(1.0, 0, 0)]]], r"P\[0\]\[0\] is .*\(p, s', r, done\)"),
        ([[(1.0, 0, 0, True)]], r"P\[0\]\[0\] is"),
        ({"cool": {"slow": [(0.9, "cool", 0, True)]}}, r"P\['cool'\]\['slow'\] sums to 0.9"),
        ({"cool": {"slow": [(1.0, "Cool", 0, False)]}}, "goes on to state 'Cool'"),
        ({1: {0: END}}, "P has the key 1"),
        ({0: {0: [(1.0, 1, 0, False)]}, 1: {}}, "offers no action"),
        ({0: {10**12: END}}, "the limit is"),
        ({}, "no outcomes"),
        (3, "must be a dict or list"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(table, message):
    with pytest.raises(pe.ModelError, match=message):
        pe.Model(table)


@pytest.mark.parametrize("start", [2, -1, [0.5, 0.4], [1.0], {5: 1.0}, "first", [np.nan, 1]])
def test_a_bad_start_is_refused(start):
    with pytest.raises(pe.ModelError, match="start is"):
        pe.Model([[END], [END]], start=start)


def test_every_array_form_gives_the_same_model():
    rng = np.random.default_rng(0)
    moves, paid = rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2, 4))
    terminal = np.array([False, False, False, True])
    forms = [
        lambda array: array,
        lambda array: sparse.coo_matrix(array.reshape(8, 4)),
        lambda array: [array[:, 0], array[:, 1]],
        lambda array: [sparse.csr_array(array[:, a]) for a in (0, 1)],
    ]
    expected = (moves * paid).sum(axis=2)
    truth = np.linalg.solve(np.eye(3) - 0.9 * moves.mean(axis=1)[:3, :3], expected.mean(axis=1)[:3])
    for form in forms:
        for rewards in (form(paid), expected):
            model = pe.Model.from_arrays(form(moves), rewards, terminal=terminal)
            np.testing.assert_allclose(pe.evaluate(model, "uniform", gamma=0.9).values, [*truth, 0])


def test_minus_infinity_marks_an_action_that_is_not_offered():
    model = pe.Model.from_arrays(np.ones((1, 2, 1)), [[-np.inf, 1]])
    assert model.P == {0: {1: [(1.0, 0, 1.0, False)]}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": np.ones((3, 3, 2)) / 2}, r"has shape \(3, 3, 2\)"),
        ({"transitions": np.zeros((2, 3, 2))}, "every row of transitions is zero"),
        ({"rewards": np.zeros((3, 3))}, r"must be \(2, 3\)"),
        ({"terminal": [0, 1]}, "2 booleans"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    good = {"transitions": np.ones((2, 3, 2)) / 2, "rewards": np.zeros((2, 3))}
    with pytest.raises(pe.ModelError, match=message):
        pe.Model.from_arrays(**good | arguments)
