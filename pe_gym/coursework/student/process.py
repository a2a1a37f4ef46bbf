"""Runs a student's code in another process, which can be stopped whatever the code does."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Thread
from types import ModuleType
from typing import IO, Any, Self

import cloudpickle

Reply = dict[str, Any]
"""What was asked for, or a ``failure`` (a key of ``BUGS``) with its ``detail``.

An ``excuse`` says why a failure or a wrong result may not be the student's fault.
"""

WALL_CLOCK_FACTOR = 10
"""Time limits count processor time. Code that only waits is stopped after this many times that."""

_START_SECONDS = 10.0
_GRACE_SECONDS = 1.0


class StudentProcess:
    def __init__(self, folder: str | None = None) -> None:
        """``folder`` is where the code's relative paths lead."""
        self.is_lost = False
        """It crashed or no longer answers."""
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pe_gym.coursework.student.worker"],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ
            | {
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                "PYTHONIOENCODING": "utf-8",
                "PYTHONHASHSEED": "0",
                "OMP_NUM_THREADS": "1",  # idle threads would use up the processor time
                "OPENBLAS_NUM_THREADS": "1",
                "MPLBACKEND": "Agg",  # plt.show() would wait for a window to be closed
            },
        )
        # Windows cannot wait on a pipe with a timeout, so a thread does the reading.
        Thread(target=self._read, args=[self._process.stdout], daemon=True).start()
        self._started = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._requests.close()

    def ask(self, verb: str, *arguments: Any, timeout: float) -> Reply:
        payload = cloudpickle.dumps(arguments)
        if not self._started and "failure" in self._wait(_START_SECONDS):
            raise ChildProcessError(f"{sys.executable} could not be started to run the function")
        self._started = True
        with suppress(OSError):  # a process that has died is reported by the wait
            pickle.dump((verb, payload, timeout), self._requests)
            self._requests.flush()
        # The worker reports its own timeout, with the line, unless it is stuck inside C code.
        return self._wait(timeout)

    @property
    def _requests(self) -> IO[bytes]:
        assert self._process.stdin is not None
        return self._process.stdin

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                self._replies.put(line)
        self._replies.put(b"")

    def _wait(self, seconds: float) -> Reply:
        try:
            line = self._replies.get(timeout=WALL_CLOCK_FACTOR * seconds + _GRACE_SECONDS)
        except Empty:
            self.is_lost = True
            return {"failure": "timed_out", "detail": f"still running after {seconds:g} s"}
        if not line.endswith(b"\n"):
            self.is_lost = True
            return {"failure": "crashed", "detail": "the process ended without an answer"}
        reply: Reply = json.loads(line)
        return reply


@contextmanager
def sent_by_value(module: ModuleType | None) -> Iterator[None]:
    """Sends this module's functions as they are now, not as a name for the worker to import."""
    if module is None or module.__name__ in cloudpickle.cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)
