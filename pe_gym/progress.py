"""Progress on long work. It shows only at a terminal or in a notebook, and only after a wait."""

import sys
from html import escape
from time import monotonic
from typing import Any, ClassVar, Self

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


class Progress:
    """``with Progress("sweeping", total) as progress: progress.update(done, note)``."""

    # Work nests (planning evaluates), and only one line can be live.
    _showing: ClassVar[bool] = False

    def __init__(self, task: str, total: float | None = None) -> None:
        self._task, self._total = task, total
        self._due = monotonic() + _QUIET_SECONDS
        self._display: _Bar | _Line | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._display is not None:
            self._display.stop()
            self._display, Progress._showing = None, False

    def update(self, done: float = 0, note: str = "") -> None:
        if monotonic() < self._due:
            return
        self._due = monotonic() + _REFRESH_SECONDS
        if self._display is None and not Progress._showing and (kind := _kind_of_display()):
            self._display, Progress._showing = kind(self._task, self._total), True
        if self._display is not None:
            self._display.show(done, note)


def in_notebook() -> bool:
    """Whether this is the kernel of Jupyter, Colab or the like."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


def _kind_of_display() -> "type[_Bar | _Line] | None":
    if in_notebook():
        return _Line
    return _Bar if sys.stderr is not None and sys.stderr.isatty() else None


class _Bar:
    """At a terminal."""

    def __init__(self, task: str, total: float | None) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(task, total=total, note="")
        self._bar.start()

    def show(self, done: float, note: str) -> None:
        self._bar.update(self._task, completed=done, note=note, refresh=True)

    def stop(self) -> None:
        self._bar.stop()


class _Line:
    """In a notebook. Rich would need ipywidgets there, and an output that is updated does not."""

    def __init__(self, task: str, total: float | None) -> None:
        self._task, self._total = task, total
        display = sys.modules["IPython"].display.display
        self._output: Any = display({"text/plain": task}, raw=True, display_id=True)

    def show(self, done: float, note: str) -> None:
        share = f' value="{done / self._total:.3f}"' if self._total else ""
        page = f"{escape(self._task)} <progress{share}></progress> {escape(note)}"
        self._output.update({"text/html": page, "text/plain": f"{self._task} {note}"}, raw=True)

    def stop(self) -> None:
        self._output.update({"text/html": "", "text/plain": ""}, raw=True)
