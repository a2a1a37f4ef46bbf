"""``view``: a widget in a notebook, and a window anywhere else."""

from importlib.util import find_spec
from typing import Any

from pe_gym.progress import in_notebook
from pe_gym.rendering.traces import Problem
from pe_gym.rendering.viewer.lesson import Lesson


def view(
    source: Any,
    policy: Any = "uniform",
    *,
    gamma: float,
    method: str = "in_place",
    order: str = "forward",
    seed: int | None = None,
) -> Any:
    """Steps through evaluation or planning by hand, with the backup of any cell.

    In a notebook it gives a widget, whose ``.policy`` is the ``(S, A)`` policy on show. Elsewhere
    it opens a window, and returns that policy when the window closes.
    """
    lesson = Lesson(Problem(source, policy, gamma), method, order, seed)
    if in_notebook() and find_spec("anywidget"):
        from pe_gym.rendering.viewer.widget import Widget

        return Widget(lesson)
    from pe_gym.rendering.viewer.window import run_window

    remedy = "run this on a desktop, or save a picture with render, animate or --image"
    if in_notebook():
        remedy = "for the viewer in a notebook, run %pip install anywidget and reload the page"
    run_window(lesson, remedy)
    return lesson.policy
