import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gym_ids import TAXI
from gymnasium import spaces

import pe_gym as pe
from pe_gym.atomic import atomic_path
from pe_gym.files import load_map

ONE_STEP = [[[(1.0, 0, 1.0, True)]]]
BOXED = spaces.Dict(at=spaces.Box(-np.inf, 1, (2,)), keys=spaces.MultiDiscrete([2, 3]))
MODELS = {
    "lake": lambda: pe.from_env("FrozenLake-v1"),
    "taxi": lambda: pe.from_env(TAXI),
    "blackjack": lambda: pe.from_env("Blackjack-v1"),
    "gambler": lambda: pe.from_env("pe_gym/Gambler-v0"),
    "dict": lambda: pe.Model(ONE_STEP).replace(
        observations=[{"at": np.float32([0.1, -2]), "keys": [1, 2]}], observation_space=BOXED
    ),
    "unused action": lambda: pe.Model.from_arrays(np.ones((1, 2, 1)), [[1, -np.inf]]),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_saved_model_loads_exactly(make, tmp_path):
    model = make()
    pe.save_model(model, tmp_path / "model.json")
    loaded = pe.load_model(tmp_path / "model.json")
    np.testing.assert_equal(tuple(loaded.outcomes), tuple(model.outcomes))
    np.testing.assert_equal(loaded.start, model.start)
    for name in ("observations", "observation_space", "time_limit", "action_names", "name"):
        assert getattr(loaded, name) == getattr(model, name)
    np.testing.assert_equal(
        loaded.layout and vars(loaded.layout), model.layout and vars(model.layout)
    )


def test_version_1_still_opens():
    """Never regenerate this file: it stands for those that users already have."""
    model = pe.load_model(Path(__file__).with_name("model-version-1.json"))
    result = pe.evaluate(model, ["right"] * 4, gamma=0.9)
    assert (result.start_value, result.time_limited_value) == pytest.approx((-2.71, -1.9))


def test_a_bare_table_loads(tmp_path):
    table = gym.make("FrozenLake-v1").unwrapped.P
    (tmp_path / "P.json").write_text(json.dumps(table, indent=1), "utf-8-sig")
    assert pe.load_model(tmp_path / "P.json").P == pe.Model(table).P


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"version": 2, "P": ONE_STEP}, "version is 2.*upgrade"),
        ({"P": ONE_STEP, "time_limt": 5}, "no field 'time_limt'"),
        ({"P": ONE_STEP, "start": 3}, "start is 3"),
        ({"0": {"0": [[0.9, 0, 0, True]]}}, r"P\[0\]\[0\] sums to 0.9"),
        ({"0": {"199999999": [[1, 0, 0, True]]}}, "nearly all unused"),
    ],
)
def test_a_bad_model_file_is_explained(data, message, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(data))
    with pytest.raises(pe.ModelError, match=f"bad.json.*{message}"):
        pe.load_model(tmp_path / "bad.json")


@pytest.mark.parametrize(
    "text",
    [
        "SFFF\nFHFH\nFFFH\nHFFG",
        "\ufeff# A lake\r\n\r\n s f f f \r\nf h f h\r\nf f f h\r\nh f f g\r\n\r\n",
        '["SFFF",\n "FHFH",\n "FFFH",\n "HFFG"]',
        "slip = 0.6666666666666666\nS;F;F;F\nF;H;F;H\nF;F;F;H\nH;F;F;G",
    ],
)
def test_a_lake_however_it_is_typed(text, tmp_path):
    (tmp_path / "lake.txt").write_bytes(text.encode())
    model = pe.load_model(tmp_path / "lake.txt")
    assert pe.solve(model, gamma=1).start_value == pytest.approx(14 / 17)


@pytest.mark.parametrize(
    ("text", "message"),
    [("SFF\nFH\nFFG", "line 2: 'FH' has 2 cells"), ("FFG", "no start"), ("SFXG", "column 3")],
)
def test_a_bad_map_is_explained(text, message, tmp_path):
    (tmp_path / "map.txt").write_text(text)
    with pytest.raises(pe.ModelError, match=message):
        load_map(tmp_path / "map.txt")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "values.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["lake", "taxi", "blackjack", "gambler", "unused action"])
def test_exported_arrays_have_our_optimal_values(name):
    model = MODELS[name]()
    transitions, rewards = model.to_mdptoolbox()
    pairs = model.to_quantecon()
    values = by_pairs = np.zeros(len(rewards))
    firsts = np.unique(pairs["s_indices"], return_index=True)[1]
    for _ in range(120):
        values = (rewards.T + 0.8 * transitions @ values).max(axis=0)
        by_pairs = np.maximum.reduceat(pairs["R"] + 0.8 * pairs["Q"] @ by_pairs, firsts)
    expected = pe.solve(pe.Model(model.P), gamma=0.8).values
    assert values[: model.n_states] == pytest.approx(expected, abs=1e-8)
    assert by_pairs[: model.n_states] == pytest.approx(expected, abs=1e-8)
    assert np.abs(transitions.sum(axis=2) - 1).max() < 2e-15
    assert np.array_equal([m.toarray() for m in model.to_mdptoolbox(sparse=True)[0]], transitions)
