import subprocess
import sys

from gym_ids import TAXI

import pe_gym as pe
from pe_gym import progress

HEAVY = "{'numba', 'scipy', 'pygame', 'matplotlib'}"


def test_a_small_evaluation_loads_no_heavy_library():
    program = (
        f"import sys, pe_gym; pe_gym.evaluate({TAXI!r}, 'uniform', gamma=0.99); "
        "print(pe_gym.evaluate('FrozenLake-v1', 'uniform', gamma=0.99)); "
        f"print({HEAVY} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "0.0123561" in printed.stdout
    assert printed.stdout.endswith("set()\n")


def test_every_public_name_loads():
    assert all(getattr(pe, name).__doc__ for name in pe.__all__)


def test_long_work_shows_progress_only_to_someone_watching(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    for watched in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda watched=watched: watched)
        pe.evaluate("FrozenLake-v1", "uniform", gamma=0.9, method="in_place")
        out, err = capsys.readouterr()
        assert (out, "sweeping" in err) == ("", watched)
