"""Keeps replays out of the user's logs: nothing that an env or its wrappers write is kept."""

import builtins
import csv
import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import BuiltinMethodType, MethodType
from typing import Any, NoReturn

import gymnasium as gym

from pe_gym.adapters.discovery.draws.chooser import Chooser
from pe_gym.adapters.discovery.patching import patched
from pe_gym.adapters.old_gym import original_layers
from pe_gym.adapters.wrappers import Env, only_watches
from pe_gym.errors import ModelError

_READ_BACK = "it reads back a file that it writes, and a file cannot be rewound; use an attribute"
_COMPILED = "__pycache__"  # where compilers keep their caches
_CSV_WRITER = type(csv.writer(io.StringIO()))
_LOGGERS = {
    "torch.utils.tensorboard.writer.SummaryWriter",
    "tensorboardX.writer.SummaryWriter",
    "stable_baselines3.common.logger.Logger",
    "wandb.sdk.wandb_run.Run",
}


@contextmanager
def bypassing_watchers(env: Env) -> Iterator[None]:
    """They would check, record or draw every replay. Episode statistics stay, to be read."""
    *wrappers, inner = original_layers(env)
    with ExitStack() as undo:
        for layer in wrappers:
            if only_watches(layer) and not isinstance(layer, gym.wrappers.RecordEpisodeStatistics):
                undo.enter_context(patched(layer, "step", MethodType(gym.Wrapper.step, layer)))
                undo.enter_context(patched(layer, "reset", MethodType(_inner_reset, layer)))
        if getattr(inner, "render_mode", None) == "human":
            undo.enter_context(patched(inner, "render_mode", None))
        yield


def _inner_reset(wrapper: Any, **arguments: Any) -> Any:
    return wrapper.env.reset(**arguments)


class _Sink:
    """Stands in for a file or a logger, and drops what it is given."""

    __slots__ = ()
    closed = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._refuse if name.startswith(("read", "tell", "getvalue")) else self._drop

    def _drop(self, *_: Any, **__: Any) -> None:
        pass

    def _refuse(self, *_: Any) -> NoReturn:
        raise ModelError(_READ_BACK)


def muted(value: Any) -> Any:
    """A sink if ``value`` is a file open for writing, a CSV writer or a logger. Else ``value``."""
    cls = type(value)
    if cls is BuiltinMethodType or cls is MethodType:  # as in self.log = file.write
        sink = muted(value.__self__)
        return value if sink is value.__self__ else getattr(sink, value.__name__, value)
    if issubclass(cls, io.IOBase):
        records = not value.closed and value.writable()
    else:
        names = {f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__}
        records = cls in (_CSV_WRITER, csv.DictWriter) or not names.isdisjoint(_LOGGERS)
    return _Sink() if records else value


@contextmanager
def muting_files(chooser: Chooser) -> Iterator[None]:
    """While the env runs, a file that it opens for writing is the null device.

    Nor can it make, move or delete a file or a folder.
    """
    real_open, written = io.open, set()

    def diverted(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if chooser.active and not isinstance(file, int):
            path, writes = os.path.abspath(os.fsdecode(file)), not set(mode).isdisjoint("wax")
            if writes and _COMPILED not in path:
                written.add(path)
                return real_open(os.devnull, mode.replace("x", "w"), *arguments, **options)
            if path in written or "+" in mode:
                chooser.refuse(_READ_BACK)
        return real_open(file, mode, *arguments, **options)

    def skipping(change: Any) -> Any:
        def changed(*arguments: Any, **options: Any) -> None:
            if not chooser.active or _COMPILED in str(arguments):
                change(*arguments, **options)

        return changed

    with ExitStack() as undo:
        for owner in (builtins, io):
            undo.enter_context(patched(owner, "open", diverted))
        for name in ("mkdir", "remove", "rename", "replace", "rmdir", "unlink"):
            undo.enter_context(patched(os, name, skipping(getattr(os, name))))
        yield
