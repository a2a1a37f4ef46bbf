"""Progress on long work. It shows only at a terminal or in a notebook, and only after a wait."""

import sys
from time import monotonic
from typing import TYPE_CHECKING, ClassVar, Self

if TYPE_CHECKING:
    from rich.progress import Progress as Display

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


class Progress:
    """``with Progress("sweeping", total) as progress: progress.update(done, note)``."""

    # Work nests (planning evaluates), and only one line can be live.
    _showing: ClassVar[bool] = False

    def __init__(self, task: str, total: float | None = None) -> None:
        self._task, self._total = task, total
        self._due = monotonic() + _QUIET_SECONDS
        self._display: Display | None = None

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
        if self._display is None and not Progress._showing and _watched():
            self._display, Progress._showing = self._open(), True
        if self._display is not None:
            self._display.update(self._display.task_ids[0], completed=done, note=note, refresh=True)

    def _open(self) -> "Display":
        from rich import progress
        from rich.console import Console

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        display.add_task(self._task, total=self._total, note="")
        display.start()
        return display


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
