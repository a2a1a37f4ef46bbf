import json

import pytest
from pytest import approx

import pe_gym as pe
from pe_gym.cli import main

LAKE = "learn FrozenLake-v1 --gamma 0.99 --episodes 300 --seed 0"


@pytest.fixture
def run(capsys):
    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_it_is_the_call_and_saves_a_policy(run, tmp_path):
    line = f"{LAKE} --epsilon 1:0:200:linear --alpha 1/n^0.6 --checkpoints 10,100 --json --output"
    code, text = run(line, tmp_path / "q.csv")
    options = {"epsilon": pe.Decay(1, 0, 200, linear=True), "checkpoints": [10, 100]}
    same = pe.learn(
        "FrozenLake-v1", "q_learning", gamma=0.99, episodes=300, seed=0, alpha="1/n^0.6", **options
    )
    assert code == 0 and json.loads(text)["greedy_values"] == same.greedy_values.tolist()
    _, text = run("evaluate FrozenLake-v1 --gamma 0.99 --json --policy", tmp_path / "q.csv")
    assert json.loads(text)["start_value"] == approx(same.greedy_values[0, -1])


def test_commas_sweep(run):
    code, text = run(f"{LAKE} --method sarsa,q_learning --alpha 0.1,0.5 --checkpoints 1")
    assert code == 0 and "SARSA, alpha 0.5" in text and "Q-learning, alpha 0.1" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [("--alpha fast", "alpha is 'fast'"), ("--epsilon a:b", "two numbers"), ("--n 2", "applies")],
)
def test_bad_input_exits_2(run, options, message):
    code, text = run(f"{LAKE} {options}")
    assert code == 2 and message in text
