"""The process that runs a student's code. Requests come as pickles; replies go as JSON lines."""

import dataclasses
import inspect
import json
import os
import pickle
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping, Set
from numbers import Real
from pathlib import Path
from types import FrameType
from typing import Any, TextIO

import cloudpickle

_LIBRARIES = (
    str(Path(__file__).parents[1]),
    "<frozen",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(cloudpickle.__file__).parents[1]),
)
_LONGEST = 32
_DEEPEST = 3


class _Server:
    def __init__(self, replies: TextIO) -> None:
        self._replies = replies
        self._function: Any = None

    def reply(self, **fields: Any) -> None:
        print(json.dumps(fields), file=self._replies, flush=True)

    def serve(self, verb: str, payload: bytes, seconds: float) -> None:
        watchdog = threading.Timer(seconds, self._give_up, [seconds])
        watchdog.daemon = True
        watchdog.start()
        try:
            fields = getattr(self, verb)(*pickle.loads(payload))
        except BaseException as error:  # sys.exit() is a student's bug like any other
            place, line = _place(traceback.walk_tb(error.__traceback__))
            name = type(error).__name__
            fields = {"failure": "raised", "detail": f"{name}: {error}"[:500] + place}
            fields |= {"error": name, "line": line}
        watchdog.cancel()
        self.reply(**fields)

    def load(self, loader: Callable[[], Any]) -> dict[str, Any]:
        self._function = loader()
        parameters = inspect.signature(self._function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return {"required": {p.name: p.default is p.empty for p in named}}

    def call(self, arguments: dict[str, Any], n_states: int) -> dict[str, Any]:
        bound = inspect.signature(self._function).bind_partial()
        bound.arguments.update(arguments)
        bound.apply_defaults()
        return {"result": _plain(self._function(*bound.args, **bound.kwargs), n_states)}

    def _give_up(self, seconds: float) -> None:
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        place, _ = _place(reversed(list(traceback.walk_stack(frame))))
        self.reply(failure="timed_out", detail=f"still running after {seconds:g} s{place}")
        os._exit(1)


def _place(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int]:
    """The innermost line that is the student's own."""
    own = [(f.f_code, n) for f, n in frames if not f.f_code.co_filename.startswith(_LIBRARIES)]
    if not own:
        return "", 0
    code, line = own[-1]
    file = "" if code.co_filename.startswith("<") else f"{Path(code.co_filename).name}, "
    return f" ({file}line {line}, in {code.co_name})", line or 0


def _plain(item: Any, n_states: int, depth: int = 0) -> Any:
    """Numbers and short nested lists. What is neither becomes the name of its type."""
    if hasattr(item, "tolist"):
        item = item.tolist()
    if item is None or isinstance(item, int):
        return item
    if isinstance(item, Real):
        return float(item)
    if dataclasses.is_dataclass(item):
        item = vars(item)
    if isinstance(item, Mapping):
        item = _listed(item, n_states)
    elif callable(item):
        item = [item(state) for state in range(n_states)]
    if isinstance(item, list | tuple | Set) and len(item) <= _LONGEST and depth < _DEEPEST:
        return [_plain(part, n_states, depth + 1) for part in item]
    return f"<{type(item).__name__}>"


def _listed(mapping: Mapping[Any, Any], n_states: int) -> list[Any]:
    """Entries keyed by state or action go to that position, with None in the gaps."""
    if all(key in range(_LONGEST) for key in mapping):
        return [mapping.get(key) for key in range(int(max([*mapping, n_states - 1])) + 1)]
    return list(mapping.values())


def main() -> None:
    # The student's print() and input() must not reach the pipes.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    server = _Server(replies)
    server.reply(ready=True)
    while requests.peek(1):
        server.serve(*pickle.load(requests))


if __name__ == "__main__":
    main()
