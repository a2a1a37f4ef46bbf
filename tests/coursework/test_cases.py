"""The checker's own answers are right, and its cases leave no room for a false alarm."""

import numpy as np
import pytest

import pe_gym as pe
from pe_gym.coursework import cases, imitation
from pe_gym.coursework.bugs import BUGS
from pe_gym.coursework.diagnosis import right_answer
from pe_gym.coursework.signatures import EVALUATION, VALUE_ITERATION, policy_values


def test_expected_values_agree_with_evaluate():
    for case in cases.evaluation_cases(stochastic=True):
        exact = pe.evaluate(case.P, case.policy, gamma=case.gamma)
        assert right_answer(case, EVALUATION).values == pytest.approx(exact.values, abs=1e-4)


def test_expected_optima_agree_with_solve():
    for case in cases.control_cases():
        best, expected = pe.solve(case.P, gamma=case.gamma), right_answer(case, VALUE_ITERATION)
        assert expected.values == pytest.approx(best.values, abs=1e-4)
        assert expected.actions == [set(np.flatnonzero(row)) for row in best.optimal_actions]


def test_actions_tie_exactly_or_differ_clearly():
    """Otherwise a right solution with a coarse theta could choose a near miss."""
    given = [(case, policy_values(case)) for case in cases.improvement_cases()]
    given += [(case, right_answer(case, VALUE_ITERATION).values) for case in cases.control_cases()]
    for case, values in given:
        for actions in case.P.values():
            q = [
                sum(p * (r + case.gamma * values[to] * (not done)) for p, to, r, done in row)
                for row in actions.values()
            ]
            assert all(worth == max(q) or worth < max(q) - 0.05 for worth in q), case.about


def test_every_imitated_bug_has_its_words():
    imitated = (
        imitation.BACKUP_BUGS
        | imitation.EVALUATION_BUGS
        | imitation.CHOICE_BUGS
        | imitation.SWEEP_BUGS
    )
    assert imitated.keys() <= BUGS.keys()
