"""Runs the course's notebooks in a real kernel, as handed out and then with the exercises done."""

import re
from pathlib import Path

import gymnasium as gym
import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
pytest.importorskip("anywidget")
pytestmark = pytest.mark.skipif("Taxi-v4" not in gym.registry, reason="it uses today's env ids")

LESSONS = sorted((Path(__file__).parents[1] / "course").glob("*.ipynb"))
ANSWERS = """
def backup(P, V, s, a, gamma):
    return sum(p * (r + gamma * V[s2] * (not done)) for p, s2, r, done in P[s][a])

def settled(P, update, theta):
    V = np.zeros(len(P))
    while True:
        old, V = V, np.array([update(V, s) for s in P])
        if abs(V - old).max() < theta:
            return V

def policy_evaluation(P, policy, gamma, theta):
    return settled(
        P, lambda V, s: sum(policy[s][a] * backup(P, V, s, a, gamma) for a in P[s]), theta
    )

def policy_improvement(P, V, gamma):
    return np.array([max(P[s], key=lambda a: backup(P, V, s, a, gamma)) for s in P])

def value_iteration(P, gamma, theta):
    V = settled(P, lambda V, s: max(backup(P, V, s, a, gamma) for a in P[s]), theta)
    return V, policy_improvement(P, V, gamma)

def policy_iteration(P, gamma, theta):
    policy = policy_improvement(P, np.zeros(len(P)), gamma)
    while True:
        V = settled(P, lambda V, s: backup(P, V, s, policy[s], gamma), theta)
        policy = policy_improvement(P, V, gamma)
        if all(backup(P, V, s, policy[s], gamma) < V[s] + 10 * theta for s in P):
            return V, policy

def limited_values(P, policy, gamma, steps):
    V = np.zeros(len(P))
    for _ in range(steps):
        V = np.array([backup(P, V, s, policy[s], gamma) for s in P])
    return V

def td0(steps, n_states, gamma, alpha):
    V = np.zeros(n_states)
    for s, r, s2, done in steps:
        V[s] += alpha * (r + gamma * V[s2] * (not done) - V[s])
    return V

def q_update(Q, s, a, r, s2, done, alpha, gamma):
    Q[s, a] += alpha * (r + gamma * Q[s2].max() * (not done) - Q[s, a])
"""
LONG_CALL = """
from pe_gym import progress
progress._QUIET_SECONDS = 0
_ = pe.evaluate("FrozenLake-v1", "uniform", gamma=0.9, method="in_place")
"""


def shown(cell):
    return "".join(
        out.get("text") or out.get("data", {}).get("text/plain", "") for out in cell.outputs
    )


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_and_marks_its_exercises(path, tmp_path, monkeypatch):
    lesson = nbformat.read(path, 4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in lesson.cells)
    links = re.findall(r"\]\((\.\./[^)#]+)", "".join(cell.source for cell in lesson.cells))
    assert all((path.parent / link).exists() for link in links)

    marks = [lesson.cells[i + 1] for i, c in enumerate(lesson.cells) if "Your code" in c.source]
    again = [nbformat.v4.new_code_cell(cell.source) for cell in marks]
    lesson.cells += [*map(nbformat.v4.new_code_cell, (ANSWERS, LONG_CALL)), *again]
    monkeypatch.delenv("MPLBACKEND")
    nbclient.execute(lesson, cwd=tmp_path)

    outputs = [output for cell in lesson.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert marks and not any("PASSED" in shown(cell) for cell in marks)
    assert all("PASSED" in shown(cell) for cell in again), list(map(shown, again))
    assert lesson.cells[-len(again) - 1].outputs, "the long call shows its progress"
