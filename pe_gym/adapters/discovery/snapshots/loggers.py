"""Keeps replays out of the user's logs and off the terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pe_gym.adapters.discovery.draws.chooser import Chooser
from pe_gym.adapters.discovery.patching import patched

_SKIPPED = ("handle", "isEnabledFor", "addHandler", "removeHandler", "setLevel")


class _MutedStream:
    def __init__(self, stream: Any, chooser: Chooser) -> None:
        self._stream, self._chooser = stream, chooser

    def write(self, text: str) -> Any:
        return len(text) if self._chooser.active else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quiet(chooser: Chooser) -> Iterator[None]:
    """The env prints nothing, logs nothing and changes no logger. Other threads still can."""

    def outside_replays(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *values, **options: None if chooser.active else method(*values, **options)

    with ExitStack() as undo:
        for name in _SKIPPED:
            skipping = outside_replays(getattr(logging.Logger, name))
            undo.enter_context(patched(logging.Logger, name, skipping))
        undo.enter_context(patched(logging, "basicConfig", outside_replays(logging.basicConfig)))
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) is not None:
                undo.enter_context(patched(sys, name, _MutedStream(stream, chooser)))
        yield
