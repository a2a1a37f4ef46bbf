import json
from pathlib import Path

import gymnasium as gym
import pytest

pytestmark = pytest.mark.usefixtures("small_cases_only")


def test_a_right_function_exits_0(run):
    code, text = run("check", "homework.py:value_iteration")
    assert (code, text.splitlines()[0]) == (0, "value_iteration: PASSED")


def test_json_names_the_bug_of_a_file_that_imports_its_neighbour(run):
    source = Path("homework.py").read_text(encoding="utf-8")
    Path("homework.py").write_text(source.replace(" * (not done)", ""), encoding="utf-8")
    Path("mine.py").write_text("from homework import evaluate_env as policy_evaluation\nprint(1)")
    code, text = run("check", "mine.py", "--json")
    report = json.loads(text)
    assert (code, report["passed"], report["bugs"]) == (1, False, ["done_ignored"])
    assert report["findings"][0]["found"]["values"] == pytest.approx([4, 0])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", "line 1"),
        ("def g(): pass", "it defines g"),
        ("x = sum(1 for _ in iter(int, 1))\ndef f(y=x): pass", "line 1"),
    ],
)
def test_a_file_that_does_not_load_fails_the_check(run, source, message):
    Path("mine.py").write_text(source)
    code, text = run("check", "mine.py:f", "--timeout", "0.1")
    assert (code, text.splitlines()[0]) == (1, "f: NOT CHECKED")
    assert "[not_loaded]" in text
    assert message in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.py"], "no such Python file"),
        (["check", "homework"], "FILE.py:FUNCTION"),
        (["envs", "Corridor"], "Did you mean pe_gym/Corridor-v0?"),
    ],
)
def test_bad_input_exits_2(run, arguments, message):
    code, text = run(*arguments)
    assert code == 2
    assert message in text


def test_envs_lists_every_registered_id(run):
    listed = {entry["id"] for entry in json.loads(run("envs", "--json")[1])["envs"]}
    assert listed > {env_id for env_id in gym.registry if env_id.startswith("pe_gym/")}
    assert "FrozenLake-v1" in run("envs")[1]
    assert "step_reward=-0.04" in run("envs", "pe_gym/Grid4x3-v0")[1]
