import json
import os
import pickle
from collections import defaultdict

import numpy as np
import pytest

import pe_gym as pe
from pe_gym.files import save_result
from pe_gym.files.policies import MAX_PARSED_BYTES

LAKE = pe.from_env("FrozenLake-v1")
BEST = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
NAMES = [LAKE.action_names[action] for action in BEST]
ONE_HOT = np.eye(4)[BEST]
Q = ONE_HOT * 0.5 + 0.125


def rows(template, items, header=""):
    lines = (template.format(*np.atleast_1d(item), s=s, r=s + 1) for s, item in enumerate(items))
    return header + "\n".join(lines) + "\n"


def saved(tmp_path, content, name="policy.txt"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def value(policy):
    return pe.evaluate(LAKE, policy, gamma=1).start_value


SPELLINGS = {
    "json list": json.dumps(BEST),
    "json names": json.dumps([name.upper() for name in NAMES]),
    "json object": json.dumps(dict(reversed(list(enumerate(BEST))))),
    "json rows": json.dumps(ONE_HOT.tolist()),
    "json map": json.dumps(np.reshape(BEST, (4, 4)).tolist()),
    "json records": json.dumps([{"state": s, "action": a} for s, a in enumerate(NAMES)]),
    "json chances": json.dumps({s: {name: 1} for s, name in enumerate(NAMES)}),
    "column": rows("{}", BEST),
    "savetxt": rows("{:.18e}", BEST),
    "one line": ",".join(map(str, BEST)),
    "printed array": str(np.array(BEST)),
    "names": rows(" {} ", [name.title() for name in NAMES], "Action\n"),
    "index": rows("{s},{}", BEST),
    "pandas series": rows("{s},{}", BEST, ",0\n"),
    "r": rows('"{r}",{}', BEST, '"","x"\n'),
    "excel": "\ufeffMy policy;\r\n;\r\n" + rows("{s};{}\r\n;\r", NAMES, "State;Action\r\n"),
    "columns swapped": rows("{},{s}", BEST, "action,state\n"),
    "markdown": rows("| {s} | {} |", NAMES, "| state | action |\n|---|---|\n"),
    "probabilities": rows("{},{},{},{}", ONE_HOT),
    "pandas": rows("{s},{},{},{},{}", ONE_HOT, ",0,1,2,3\n"),
    "pandas, no index": rows("{},{},{},{}", ONE_HOT, "0,1,2,3\n"),
    "decimal commas": rows("{s};{};{};{};{}", ONE_HOT).replace(".", ","),
    "other order": rows("{3}\t{0}\t{2}\t{1}", ONE_HOT, "UP\tLeft\tRight\tDown\n"),
    "commented header": rows("{3} {0} {2} {1}", ONE_HOT, "# up left right down\n"),
    "percent": rows("{s},{:.0%},{:.0%},{:.0%},{:.0%}", ONE_HOT, "state,P(left),p1,a2,p_up\n")
    .replace("P(left)", "p0")
    .replace("p_up", "action 3"),
    "arrows": "← ↑ ↑ ↑\n← H ← H\n↑ ↓ ← H\nH → ↓ G\n",
    "ascii": "My policy\n\n<^^^\n<.<.\n^v<.\n.>v.\n",
    "letters": "luuu\nlhlh\nudlh\nhrdg",
    "compass": "W,N,N,N\nW,,W,\nN,S,W,\n,E,S,\n",
    "digits": "0 3 3 3\n0 0 0 0\n3 1 0 0\n0 2 1 0\n",
}


@pytest.mark.parametrize("source", [LAKE, None], ids=["with the env", "alone"])
@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_is_the_same_policy(text, source, tmp_path):
    assert value(pe.load_policy(saved(tmp_path, text), source)) == pytest.approx(14 / 17)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows("{}", [*BEST[:2], 7, *BEST[3:]]), "line 3: '7' names no single action"),
        (rows("{}", ["lfet", *NAMES[1:]], "action\n"), "line 2: 'lfet'"),
        (rows("{}", BEST, "0\n"), "17 entries.*If line 1 is a header"),
        (rows("{r},{}", BEST, "state,action\n"), "line 17: the model has no observation 16"),
        (rows("{s},{}", BEST) + "3,1\n", "line 17: .* already given at line 4"),
        (rows("{},{},{},{}", Q * 2), "line 1: .* sums to 2.*--q-table"),
        (rows("{},{},{},{}", ONE_HOT, "left,down,rihgt,up\n"), "'rihgt'"),
        (rows("{} {} {} {}", ONE_HOT, "up,left,down,right\n"), "line 1: this names actions"),
        ("S ↑ ↑ ↑\n← H ← H\n↑ ↓ ← H\nH → ↓ G", "line 1, column 1: no action is given"),
        ("<^^^<.<.\n^v<..>v.", "2 rows of 8, but the map has 4 rows of 4"),
        ("<^^^\n<.<\n^v<.\n.>v.", "line 2: this row has 3 cells"),
        ('{"0": 1, "0": 2}', "twice"),
        ("0\n1\né".encode("cp1252"), "line 3: this is not UTF-8"),
        ("", "empty"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_place(text, message, tmp_path):
    with pytest.raises(pe.PolicyError, match=message):
        pe.load_policy(saved(tmp_path, text), LAKE)


def test_a_comma_that_may_group_thousands_is_refused(tmp_path):
    with pytest.raises(pe.PolicyError, match=r"line 1, column 1: '1,234' has a comma"):
        pe.load_policy(saved(tmp_path, '"1,234",2,3,4\n' * 16), LAKE, q_table=True)


def test_a_signed_name_is_not_an_action_number(tmp_path):
    model = pe.Model([[[(1, 0, 0, False)]] * 3] * 2).replace(action_names=("-1", "none", "+1"))
    assert pe.load_policy(saved(tmp_path, "+1\n-1\n"), model).tolist() == [2, 0]
    with pytest.raises(pe.PolicyError, match="line 1: '1' is an action's number"):
        pe.load_policy(saved(tmp_path, "1\n-1\n"), model)


@pytest.mark.parametrize("source", [LAKE, None])
def test_q_tables_in_every_form(source, tmp_path):
    paths = [saved(tmp_path, rows("{s},{3},{0},{1},{2}", Q, "s,q_up,q_left,q_down,q_right\n"))]
    paths.append(saved(tmp_path, rows("{s},{},{},{},{}", Q), "indexed.csv"))
    for name, table in (
        ("plain", Q),
        ("fortran", np.asfortranarray(Q)),
        ("dict", dict(enumerate(Q))),
    ):
        np.save(tmp_path / name, table)
        paths.append(tmp_path / f"{name}.npy")
    for path in paths:
        policy = pe.load_policy(path, source, q_table=True, epsilon=0.1)
        assert value(policy) == pytest.approx(value(pe.greedy(Q, epsilon=0.1)))


@pytest.mark.parametrize("protocol", range(6))
def test_the_course_pickle_says_that_it_is_a_q_table(protocol, tmp_path):
    course = {"env_id": "FrozenLake-v1", "gamma": np.float32(0.95), "eval_seed": [], "qtable": Q}
    path = saved(tmp_path, pickle.dumps(course, protocol), "q-learning.pkl")
    assert value(pe.load_policy(path)) == pytest.approx(14 / 17)


def test_a_pickle_never_runs_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(tmp_path / "policy.npy", {"qtable": MakesAFolder()})
    for path in (tmp_path / "policy.npy", saved(tmp_path, pickle.dumps([MakesAFolder()]))):
        with pytest.raises(pe.PolicyError, match="never allowed to run code"):
            pe.load_policy(path)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_that_holds_itself_is_refused(tmp_path):
    endless = []
    endless.append(endless)
    with pytest.raises(pe.PolicyError, match="without end"):
        pe.load_policy(saved(tmp_path, pickle.dumps(endless)))


def test_a_file_past_the_limit_is_refused(tmp_path):
    os.truncate(saved(tmp_path, "0"), MAX_PARSED_BYTES + 1)
    with pytest.raises(pe.PolicyError, match="the limit"):
        pe.load_policy(tmp_path / "policy.txt")
    with pytest.raises(pe.PolicyError, match="6,000,000 lines"):
        pe.load_policy(saved(tmp_path, "0\n" * 6_000_000))


def test_blackjack_keys_in_every_form(tmp_path):
    model = pe.from_env("Blackjack-v1")
    rule = {key: int(key[0] < 20) for key in model.distinct_observations}
    np.save(tmp_path / "indexed.npy", (np.indices((32, 11, 2))[0] < 20).astype(int))
    keyed = {str((*key[:2], bool(key[2]))): action for key, action in rule.items()}
    columns = rows("{},{},{},{}", [(*k, a) for k, a in rule.items()], "sum,dealer,ace,action\n")
    for path in (
        tmp_path / "indexed.npy",
        saved(tmp_path, json.dumps(keyed), "keyed.json"),
        saved(tmp_path, columns, "columns.csv"),
        saved(tmp_path, pickle.dumps(defaultdict(int, rule)), "dict.pkl"),
    ):
        for source in (model, None):
            found = pe.evaluate(model, pe.load_policy(path, source), gamma=1).start_value
            assert found == pytest.approx(-0.350111, abs=1e-6)


@pytest.mark.parametrize("suffix", ["csv", "json"])
@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1", "pe_gym/Gambler-v0"])
def test_saved_results_load_as_their_policy(env_id, suffix, tmp_path):
    model, path = pe.from_env(env_id), tmp_path / f"result.{suffix}"
    for result in (pe.evaluate(model, "uniform", gamma=0.9), pe.solve(model, gamma=0.9)):
        save_result(result, path)
        for source in (model, None):
            again = pe.evaluate(model, pe.load_policy(path, source), gamma=0.9)
            assert again.start_value == pytest.approx(result.start_value)


def test_a_policy_that_counts_steps_survives_json(tmp_path):
    save_result(pe.solve(LAKE, gamma=1, horizon=100), tmp_path / "timed.json")
    assert value(pe.load_policy(tmp_path / "timed.json")) == pytest.approx(0.74419029)


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    model = pe.Model([[[(1, 0, 0, True)], [(1, 0, 1, True)]]])
    model = model.replace(observations=["=1+1"], action_names=("wait", "@go"))
    save_result(pe.solve(model, gamma=1), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("'=1+1,1.0,1,'@go,")
    assert pe.load_policy(tmp_path / "out.csv", model) == {"=1+1": 1}


def named(*names):
    return pe.Model([[[(1, 0, 0, False)]] * 3] * 2).replace(action_names=names)


@pytest.mark.parametrize(
    ("text", "actions"),
    [
        ('["+1", "-1"]', [2, 0]),
        ('["+1", "+1"]', [2, 2]),
        ('[{"0": 1, "+1": 0}, {"-1": 1}]', [1, 0]),
        ("0\n+1\n", [1, 2]),
        ("0\n2\n", [0, 2]),
        ("[0, 0]", [0, 0]),
        ("'0\n'0\n", [1, 1]),
        ("0.0\n0.0\n", [0, 0]),
        ("state,+1,0,-1\n0,0,1,0\n1,1,0,0\n", [1, 2]),
    ],
)
def test_names_that_look_like_numbers(text, actions, tmp_path):
    assert pe.load_policy(saved(tmp_path, text), named("-1", "0", "+1")).tolist() == actions


def test_text_that_is_both_names_and_numbers_is_refused(tmp_path):
    with pytest.raises(pe.PolicyError, match="line 1: '1' is one action's number and the name"):
        pe.load_policy(saved(tmp_path, "1\n2\n"), named("1", "2", "3"))
    with pytest.raises(pe.PolicyError, match=r"'\+2' names no action"):
        pe.load_policy(saved(tmp_path, "+1\n+2\n"), named("-1", "0", "+1"))


@pytest.mark.parametrize("names", [("-1", "0", "+1"), ("2", "1", "0"), ("3", "1", "2")])
@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_results_with_numbers_for_names_load_back(names, name, tmp_path):
    save_result(pe.evaluate(named(*names), [0, 1], gamma=0.5), tmp_path / name)
    assert pe.load_policy(tmp_path / name, named(*names)).tolist() == [0, 1]


@pytest.mark.parametrize("source", [LAKE, None])
def test_q_tables_by_state_and_action(source, tmp_path):
    pairs = {(s, a): float(Q[s, a]) for s in range(16) for a in (2, 0, 3, 1)}
    forms = {
        "q.pkl": pickle.dumps(defaultdict(float, pairs)),
        "q.json": json.dumps({str(pair): q for pair, q in pairs.items()}),
        "q.csv": "state,action,q\n" + "".join(f"{s},{a},{q}\n" for (s, a), q in pairs.items()),
    }
    for name, content in forms.items():
        policy = pe.load_policy(saved(tmp_path, content, name), source, q_table=True)
        assert value(policy) == pytest.approx(14 / 17)
    with pytest.raises(pe.PolicyError, match="--q-table"):
        pe.load_policy(tmp_path / "q.csv", source)
    del pairs[4, 3]
    with pytest.raises(pe.PolicyError, match=r"key \(4, 2\).* no value for action 3"):
        pe.load_policy(saved(tmp_path, pickle.dumps(pairs), "q.pkl"), source, q_table=True)


def test_a_transposed_table_is_named(tmp_path):
    with pytest.raises(pe.PolicyError, match="transpose"):
        pe.load_policy(saved(tmp_path, json.dumps(Q.T.tolist())), LAKE, q_table=True)


def test_a_table_copied_with_its_markdown_fence(tmp_path):
    text = "```csv\n" + rows("{s},{0}", BEST, "state,action\n") + "```\n"
    assert pe.load_policy(saved(tmp_path, text), LAKE).tolist() == BEST
