import json

import pytest
from pytest import approx
from sampled import BEST, lake_table

import pe_gym as pe
from pe_gym.cli import main

LAKE = f"FrozenLake-v1 --policy {','.join(map(str, BEST))} --gamma 1"


@pytest.fixture
def run(capsys):
    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        return stop.value.code, json.loads(out) if out.startswith("{") else out + err

    return run


def test_forecast(run):
    code, fields = run(f"forecast {LAKE} --json")
    assert code == 0 and fields["mean"] == approx(0.7401648978) == fields["endings"]["15"]
    assert "0.740165" in run(f"forecast {LAKE}")[1]


def test_rollout(run):
    _, fields = run(f"rollout {LAKE} --episodes 9 --seed 0 --steps")
    played = pe.rollout("FrozenLake-v1", BEST, episodes=9, seed=0)
    assert fields["returns"] == played.returns(1).tolist()
    assert fields["observations"] == played.observations.tolist()
    assert set(run("rollout CartPole-v1 --policy 1 --episodes 2 --steps")[1]["actions"]) == {1}


def test_compare_exits_by_its_verdict(run, tmp_path):
    code, fields = run(f"compare {LAKE} --episodes 100 --seed 0 --json")
    assert code == 0 and fields["agrees"] is True
    pe.save_model(pe.Model(lake_table(0.5)), tmp_path / "mine.json")
    code, text = run(f"compare {LAKE} --episodes 100 --seed 0 --model", tmp_path / "mine.json")
    assert code == 1 and "contradict the model" in text


def test_estimate(run):
    _, fields = run(f"estimate {LAKE} --method td0 --simulate --seed 0 --json")
    assert fields["target"][0] == approx(14 / 17) and fields["values"][15] == "NaN"
    _, fields = run(f"estimate {LAKE} --simulate --seed 0 --json")
    assert len(fields["errors"]) == 6 and fields["episodes"][-1] == 1000
    off_policy = "estimate FrozenLake-v1 --policy uniform --target-policy optimal --gamma 0.9"
    assert "weighted importance sampling" in run(f"{off_policy} --simulate --seed 0")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"compare {LAKE} --episodes 0", "episodes is 0"),
        (f"estimate {LAKE} --method sarsa", "must be one of"),
        ("rollout FrozenLake-v1 --policy optimal", "give gamma"),
    ],
)
def test_bad_input_exits_2(run, line, message):
    code, text = run(line)
    assert code == 2 and message in text
