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
