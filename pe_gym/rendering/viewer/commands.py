"""The viewer's commands, which a window binds to keys and a notebook to buttons."""

from collections.abc import Callable
from typing import NamedTuple

from pe_gym.rendering.viewer.lesson import Lesson


class Command(NamedTuple):
    meaning: str
    run: Callable[[Lesson], None]


COMMANDS = {
    "step": Command("step", Lesson.step),
    "back": Command("back", Lesson.step_back),
    "play": Command("play or pause", Lesson.play_or_pause),
    "rewind": Command("rewind", Lesson.rewind),
    "exact": Command("exact values", Lesson.toggle_exact),
    "task": Command("evaluate or plan", Lesson.switch_task),
    "method": Command("method", Lesson.switch_method),
    "order": Command("order", Lesson.switch_order),
    "raise": Command("raise γ", Lesson.raise_gamma),
    "lower": Command("lower γ", Lesson.lower_gamma),
    "q": Command("action values", Lesson.toggle_q),
    "panel": Command("next panel", Lesson.next_panel),
    "action": Command("change its action", Lesson.next_action),
    "improve": Command("improve the policy", Lesson.improve),
    "undo": Command("undo policy changes", Lesson.restore_policy),
    "episode": Command("watch an episode", Lesson.watch_episode),
}


def run(lesson: Lesson, name: str) -> None:
    lesson.message = ""
    COMMANDS[name].run(lesson)


def click(lesson: Lesson, position: int | None, *, change: bool = False) -> None:
    """Shows an observation's backup, and with ``change`` gives it the next action."""
    if position is not None:
        lesson.select(position)
        if change:
            run(lesson, "action")
