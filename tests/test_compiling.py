import multiprocessing
import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

LOOP = """
from pe_gym.compiling import Kernel
from factors import factor

@Kernel
def double(x):
    return factor() * x

@Kernel
def add_up(first, last, numbers):
    total = 0.0
    for i in range(first, last):
        total += numbers[i]
    return total
"""


FACTORS = "from pe_gym.compiling import helper\n@helper\ndef factor():\n    return 2\n"


@pytest.fixture(autouse=True)
def compile_afresh(tmp_path, monkeypatch):
    """Each call reads the files again, as a new process would."""
    (tmp_path / "loop.py").write_text(LOOP)
    (tmp_path / "factors.py").write_text(FACTORS)
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        for name in ("loop", "factors"):
            sys.modules.pop(name, None)

    def load():
        forget()
        return __import__("loop").double.for_work(1e9)

    yield load
    forget()


def test_a_change_to_a_helper_in_another_file_is_noticed(compile_afresh, tmp_path):
    assert compile_afresh()(21) == 42
    (tmp_path / "factors.py").write_text(FACTORS.replace("2", "10"))
    assert compile_afresh()(21) == 210


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:200] + bytes(400) + data[600:],
    ],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_cache_is_compiled_again_and_mended(compile_afresh, tmp_path, suffix, damage):
    assert compile_afresh()(21) == 42
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        double = compile_afresh()
        assert (double(21), sum(double.stats.cache_hits.values())) == (42, hits)


def test_a_full_disk_does_not_stop_a_kernel(compile_afresh, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    double = compile_afresh()
    monkeypatch.setattr(os, "replace", full)
    assert double(21) == 42


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file blocks the folder even for an administrator
    (tmp_path / "loop.py").write_text(LOOP + "print(double.for_work(1e9)(21))")
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "__pycache__"))
    printed = subprocess.check_output(
        [sys.executable, tmp_path / "loop.py"], env=os.environ | blocked
    )
    assert printed.split() == [b"42"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_in_a_process_forked_after_they_were_used(tmp_path):
    add_up = runpy.run_path(str(tmp_path / "loop.py"))["add_up"]

    def check():
        assert add_up.spread(10, np.ones(10), threads=2) == [5, 5]

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0
