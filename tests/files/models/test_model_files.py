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
from pe_gym.model import Clock, Poses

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
    "named": lambda: pe.Model({"on": {(0, 1): [(1.0, "off", 1, True)]}}, start="on"),
    "from one": lambda: pe.Model([{"s": 1, "a": 5, "next": 2, "r": 1}], start=1),
    "clock": lambda: pe.Model(ONE_STEP).replace(
        time_limit=2,
        clock=Clock([0], [[1.0], [0.5]]),
        reward_variances=[2.0],
        action_masks=[[True]],
        action_space=spaces.MultiDiscrete([1, 1]),
        poses=Poses([[0, 1]], [2], [0], ("start",), np.ones((1, 2, 2, 3))),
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
    for name in ("observations", "observation_space", "actions", "action_space", "action_names"):
        assert getattr(loaded, name) == getattr(model, name)
    for name in ("name", "time_limit", "clock", "reward_variances", "action_masks"):
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
    for mine, theirs in ((loaded.layout, model.layout), (loaded.poses, model.poses)):
        np.testing.assert_equal(mine and vars(mine), theirs and vars(theirs))
    assert loaded.states_have_names == model.states_have_names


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
        ({"version": 3, "P": ONE_STEP}, "version is 3.*upgrade"),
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
        '["SFFF", "FHFH", "FFFH", "HFFG"]',
        "desc = ('SFFF', 'FHFH',\n  'FFFH', 'HFFG')",
        '"4x4": ["SFFF", "FHFH", "FFFH", "HFFG"],',
        "SFFF,FHFH,FFFH,HFFG",
        json.dumps([list(row) for row in ("SFFF", "FHFH", "FFFH", "HFFG")]),
        json.dumps(["SFFF", "FHFH", "FFFH", "HFFG"], indent=1),
        str(np.asarray(["SFFF", "FHFH", "FFFH", "HFFG"], "c")),
        "S\tF\tF\tF\nF\tH\tF\tH\nF\tF\tF\tH\nH\tF\tF\tG",
        ",,,,\n,S,F,F,F,\n,F,H,F,H,\n,F,F,F,H,\n,H,F,F,G,",
        "slip = 0.6666666666666666\nS;F;F;F\nF;H;F;H\nF;F;F;H\nH;F;F;G",
    ],
)
def test_a_lake_however_it_is_typed(text, tmp_path):
    (tmp_path / "lake.txt").write_bytes(text.encode())
    model = pe.load_model(tmp_path / "lake.txt")
    assert pe.solve(model, gamma=1).start_value == pytest.approx(14 / 17)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SFF\nFH\nFFG", "line 2: 'FH' has 2 cells"),
        ("FFG", "no start"),
        ("SFXG", "column 3"),
        ("S,,,,G", "cell 2 is blank"),
        ("S,F,\nF,F,G", "cell 3 is blank"),
        ("S\t\tG", "blank"),
        ("S   G", "blank"),
        ("#S G#\n#...#", "blank"),
        ("S,F\n,\nF,G", "line 2: cell 1 is blank"),
    ],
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


def test_a_space_that_files_cannot_describe_keeps_the_rest(tmp_path):
    space = spaces.Dict(image=spaces.Box(0, 9, (2, 1), np.uint8), mission=spaces.Text(20))
    seen = [{"image": [[3], [4]], "mission": "go"}]
    model = pe.Model(ONE_STEP).replace(observations=seen, observation_space=space)
    pe.save_model(model, tmp_path / "model.json")
    policy = lambda view: int(view["image"].sum()) - 7 * (view["mission"] == "go")  # noqa: E731
    assert pe.evaluate(pe.load_model(tmp_path / "model.json"), policy, gamma=1).values == [1]


@pytest.mark.parametrize(
    "text",
    [
        "state,action,next_state,probability,reward\n0,0,0,0.5,1\n0,0,1,0.5,1\n",
        "idstatefrom,idaction,idstateto,probability,reward\n1,1,1,0.5,1\n1,1,2,0.5,1\n",
        "My model\n\nR;From;To;P(s'|s,a);Done\n1;on;on;0,5;no\n1;on;off;50%;yes\n",
        '"s","a","s\'","p","cost"\n"1","(0, 0)",go,"(0, 0)",.5,-1\n"2","(0, 0)",go,end,.5,-1\n',
        '{"on": {"go": [[0.5, "on", 1, false], [0.5, "off", 1, true]]}}',
        '[{"s": 0, "next": 0, "p": 0.5, "r": 1}, {"s": 0, "next": 1, "p": 0.5, "r": 1}]',
    ],
)
def test_a_coin_however_it_is_listed(text, tmp_path):
    (tmp_path / "coin").write_text(text)
    assert pe.solve(pe.load_model(tmp_path / "coin"), gamma=1).values == pytest.approx([2, 0])


def test_arrays_in_an_npz_file(tmp_path):
    path, moves = tmp_path / "arrays.npz", np.array([[[1, 0], [0.5, 0.5]], [[0, 1], [1, 0]]])
    np.savez_compressed(path, P=moves, R=[[0, 0], [1, 0]], start=1, gamma=0.5)
    with pytest.raises(pe.ModelError, match=r"arrays\.npz.*first_axis"):
        pe.load_model(path)
    model = pe.load_model(path, first_axis="action")
    assert pe.solve(model, gamma=0.5).start_value == pytest.approx(1.6)
    assert model.notes == ("not read from the file: gamma",)
    np.savez(path, **model.to_quantecon())
    assert pe.solve(pe.load_model(path), gamma=0.5).values == pytest.approx([0.8, 1.6])


@pytest.mark.parametrize(
    "text",
    [
        "discount: 0.5\nvalues: reward\nstates: 1\nactions: 1\nT: 0\nidentity\nR: * : * : * 1\n",
        "mdp\nmodule M\n  s : [0..1] init 0;\n  [go] s=0 -> (s'=1);\nendmodule\n",
        "2 2 3\n0 0 0 0.5\n0 0 1 0.5\n1 0 1 1\n",
        "0,0,0,0.5,1\n0,0,1,0.5,1\n",
    ],
)
def test_another_format_gets_the_list_of_ours(text, tmp_path):
    (tmp_path / "model.mdp").write_text(text)
    with pytest.raises(pe.ModelError, match=r"no format that is read.*JSON.*CSV.*npz.*map"):
        pe.load_model(tmp_path / "model.mdp")


def test_a_name_that_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pe.save_model(ONE_STEP, "~x.json")
    assert pe.load_model("~x.json").n_states == 1
