import csv
from pathlib import Path

import pytest

RIGHT = """
def policy_improvement(P, V, gamma):
    q = lambda row: sum(p * (r + gamma * V[t]) for p, t, r, _ in row)
    return [max(P[s], key=lambda a: q(P[s][a])) for s in P]
"""
CRASH = "import os\ndef value_iteration(P, gamma): os._exit(0)\n"
HANG = "def policy_iteration(P, gamma):\n    while True: pass\n"


def test_a_class_is_graded_through_hangs_and_crashes(run):
    files = {
        "=1+1.py": RIGHT.replace("max(", "min("),
        "ann/work.py": CRASH + HANG + RIGHT,
        "ann/lake_envs.py": "import gym",
        "ann/.ipynb_checkpoints/work.py": RIGHT,
        "bob.zip": "",
    }
    for name, code in files.items():
        Path("class", name).parent.mkdir(parents=True, exist_ok=True)
        Path("class", name).write_text(code)
    code, text = run("grade", "class", "--env", "FrozenLake-v1", "--timeout", "0.3")
    assert code == 0
    assert "1 passed, 3 failed, 1 not checked" in text
    assert list(csv.reader(Path("grades.csv").read_text().splitlines())) == [
        ["file", "function", "kind", "verdict", "bugs"],
        ["'=1+1.py", "policy_improvement", "policy_improvement", "failed", "best_not_taken"],
        ["ann/work.py", "value_iteration", "value_iteration", "failed", "crashed"],
        ["ann/work.py", "policy_iteration", "policy_iteration", "failed", "timed_out"],
        ["ann/work.py", "policy_improvement", "policy_improvement", "passed", ""],
        ["bob.zip", "", "", "not_checked", "no_function"],
    ]
    reports = {path.name: path.read_text("utf-8") for path in Path("grades-reports").iterdir()}
    assert reports.keys() == {"=1+1.py.txt", "ann.txt", "bob.zip.txt"}
    assert "policy_improvement: PASSED" in reports["ann.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "no such folder"),
        ([".", "--output", "homework.py"], ".csv"),
        ([".", "--output", "absent/grades.csv"], "does not exist"),
        ([".", "--reports", "."], "a folder of their own"),
        ([".", "--env-arg", "a=1"], "add --env"),
    ],
)
def test_bad_input_is_refused_before_any_work(run, arguments, message):
    code, text = run("grade", *arguments)
    assert (code, message in text) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["homework.py"]
