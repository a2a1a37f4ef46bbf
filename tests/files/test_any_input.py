"""Whatever a file holds, a reader gives a model, a policy or one of our errors."""

import io
import json
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pe_gym as pe

CORRIDOR = pe.from_env("pe_gym/Corridor-v0")
SAMPLE = json.loads(Path(__file__).parent.joinpath("models/model-version-1.json").read_text())
WORDS = ["0", "1", "2", "-1", "0.5", "0,5", "1e999", "nan", "left", "right", "state", "action", ""]
WORDS += ["q_left", "q_1", "←", "LR", "S", "G", "F", "#", '"', "(1, 2)", "[", "slip = 1", "value"]

cells = st.sampled_from(WORDS)
texts = st.builds(
    lambda rows, between: "\n".join(map(between.join, rows)).encode(),
    st.lists(st.lists(cells, max_size=4), max_size=6),
    st.sampled_from([",", ";", " ", "\t", ""]),
)
keys = cells | st.sampled_from(["policy", "qtable", "actions", "observations", "first", "type"])
data = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.integers() | st.floats() | cells,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)


def as_npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


@st.composite
def damaged(draw):
    table = np.full((4, 2), 0.5)
    whole = draw(st.sampled_from([as_npy(table), pickle.dumps({"qtable": table}, 4)]))
    at = draw(st.integers(0, len(whole) - 1))
    return whole[:at] + draw(st.binary(max_size=2)) + whole[at + 1 :]


as_json = data.map(lambda value: json.dumps(value).encode())
contents = st.one_of(texts, as_json, data.map(pickle.dumps), damaged(), st.binary(max_size=20))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs") / "input"


@pytest.mark.parametrize("source", [CORRIDOR, None])
@pytest.mark.parametrize("q_table", [False, True])
@given(contents)
def test_any_policy_file(path, source, q_table, content):
    path.write_bytes(content)
    with suppress(pe.PolicyError):
        policy = pe.load_policy(path, source, q_table=q_table)
        assert pe.evaluate(CORRIDOR, policy, gamma=0.5).start_value < 0


@given(contents)
def test_any_model_or_map_file(path, content):
    path.write_bytes(content)
    with suppress(pe.ModelError):
        assert pe.load_model(path).available.any(axis=1).all()


@given(st.sampled_from([*SAMPLE, "observations", "notes", "reward_threshold"]), data)
def test_any_value_in_a_model_field(path, field, value):
    path.write_text(json.dumps(SAMPLE | {field: value}))
    with suppress(pe.ModelError):
        assert "error bound" in str(pe.evaluate(pe.load_model(path), "uniform", gamma=0.5))


@st.composite
def saved_tables(draw):
    """A policy for the corridor, and its text as some person or program would write it."""
    right = draw(st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=4, max_size=4))
    between = draw(st.sampled_from([",", ";", "\t", " | "]))
    mark = "," if between == ";" and draw(st.booleans()) else "."
    cells = {
        "state": list(map(str, range(4))),
        "left": [f"{1 - p:.2f}".replace(".", mark) for p in right],
        "right": [f"{p:.2f}".replace(".", mark) for p in right],
    }
    names, order = draw(st.permutations(list(cells))), draw(st.permutations(range(4)))
    spelled = draw(st.sampled_from([str.lower, str.title, str.upper]))
    lines = [map(spelled, names), *([cells[name][row] for name in names] for row in order)]
    text = draw(st.sampled_from(["\n", "\r\n"])).join(map(between.join, lines))
    return right, draw(st.sampled_from(["", "\ufeff", "My policy\n\n"])) + text


@pytest.mark.parametrize("source", [CORRIDOR, None])
@given(saved_tables())
def test_a_valid_policy_is_never_refused(path, source, saved):
    right, text = saved
    path.write_bytes(text.encode())
    read = pe.as_policy(pe.load_policy(path, source), CORRIDOR).probabilities
    assert read[:3, 1].tolist() == right[:3]


@given(
    st.lists(st.text("FHG", min_size=3, max_size=3), min_size=1, max_size=3),
    st.sampled_from(["", " ", ",", ";"]),
    st.sampled_from(["\n".join, "\r\n".join, repr, json.dumps]),
)
def test_a_valid_map_is_never_refused(path, rows, between, joined):
    rows = ["SFG", *rows]
    path.write_bytes(joined([between.join(row) for row in rows]).encode())
    assert list(map("".join, pe.load_model(path).layout.tiles[0])) == rows


@given(
    st.lists(st.tuples(st.integers(0, 2), st.floats(-9, 9), st.booleans()), min_size=3, max_size=3)
)
def test_a_valid_model_is_never_refused(path, moves):
    table = {s: {0: [(1.0, *move)]} for s, move in enumerate(moves)}
    rows = "".join(f"{s},{to},{reward},{done}\n" for s, (to, reward, done) in enumerate(moves))
    for text in (json.dumps(table), "state,next_state,reward,done\n" + rows):
        path.write_text(text)
        assert table == pe.load_model(path).P
