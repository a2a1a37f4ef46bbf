import io
import json
from pathlib import Path

import cloudpickle
import pytest

from pe_gym.coursework import checking, worker

SOURCE = Path(__file__).with_name("students.py").read_text(encoding="utf-8")


@pytest.fixture
def student(request):
    """Defines a solution as a notebook would, after replacing each ``old`` with its ``new``."""

    def until_tired():
        yield from range(1500)
        raise TimeoutError

    def define(name, *edits):
        source = SOURCE
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in source
            source = source.replace(old, new)
        if "same_process" in request.fixturenames:
            source = source.replace("while True:", "for _ in until_tired():")
        namespace = {"__name__": "__main__", "until_tired": until_tired}
        exec(compile(source, "<cell>", "exec"), namespace)
        return namespace[name]

    return define


class SameProcess:
    """The worker without its process, whose start would take most of a test's time."""

    def __init__(self):
        self.replies = io.StringIO()
        self.server = worker._Server(self.replies)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def ask(self, verb, *arguments, timeout):
        self.server.serve(verb, cloudpickle.dumps(arguments), 600)
        reply = json.loads(self.replies.getvalue().splitlines()[-1])
        return reply | {"failure": "timed_out"} if reply.get("error") == "TimeoutError" else reply


@pytest.fixture
def same_process(monkeypatch):
    monkeypatch.setattr(checking, "StudentProcess", SameProcess)
