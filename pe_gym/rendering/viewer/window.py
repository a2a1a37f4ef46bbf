"""``view``: the window, its keys and its clock."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pygame

from pe_gym.arrays import Floats
from pe_gym.rendering.display import open_window
from pe_gym.rendering.traces import Problem
from pe_gym.rendering.viewer.lesson import Lesson
from pe_gym.rendering.viewer.screen import Screen

_SIZE = (1280, 740)
_EPISODE_BEAT = 450
_FRAMES_A_SECOND = 60


class _Command(NamedTuple):
    label: str
    meaning: str
    keys: tuple[int, ...]
    run: Callable[[Screen], None]


_COMMANDS = (
    _Command("→", "sweep", (pygame.K_RIGHT,), lambda s: s.lesson.step()),
    _Command("←", "back", (pygame.K_LEFT,), lambda s: s.lesson.step_back()),
    _Command("Space", "play or pause", (pygame.K_SPACE,), lambda s: s.lesson.play_or_pause()),
    _Command("R", "rewind", (pygame.K_r, pygame.K_HOME), lambda s: s.lesson.rewind()),
    _Command("X", "exact values", (pygame.K_x, pygame.K_END), lambda s: s.lesson.toggle_exact()),
    _Command("M", "method", (pygame.K_m,), lambda s: s.lesson.switch_method()),
    _Command("O", "order", (pygame.K_o,), lambda s: s.lesson.switch_order()),
    _Command("↑", "raise γ", (pygame.K_UP,), lambda s: s.lesson.raise_gamma()),
    _Command("↓", "lower γ", (pygame.K_DOWN,), lambda s: s.lesson.lower_gamma()),
    _Command("Q", "action values", (pygame.K_q,), Screen.toggle_q),
    _Command("Tab", "next panel", (pygame.K_TAB,), Screen.next_panel),
    _Command("A", "change its action", (pygame.K_a,), lambda s: s.lesson.next_action()),
    _Command("I", "improve the policy", (pygame.K_i,), lambda s: s.lesson.improve()),
    _Command("U", "undo policy changes", (pygame.K_u,), lambda s: s.lesson.restore_policy()),
    _Command("E", "watch an episode", (pygame.K_e,), lambda s: s.lesson.watch_episode()),
)
KEYS = [(command.label, command.meaning) for command in _COMMANDS]
KEYS.insert(-4, ("Click", "a cell's backup"))
KEYS.append(("Esc", "close"))


def view(
    source: Any,
    policy: Any = "uniform",
    *,
    gamma: float,
    method: str = "in_place",
    order: str = "forward",
    seed: int | None = None,
) -> Floats:
    """Opens the viewer. When it closes, returns the ``(S, A)`` policy as it was left."""
    lesson = Lesson(Problem(source, policy, gamma), method, order, seed)
    remedy = "run this on a desktop, or save a picture with render, animate or --image"
    surface = open_window(_SIZE, remedy=remedy, flags=pygame.RESIZABLE)
    try:
        pygame.key.set_repeat(350, 60)
        viewer, clock = Viewer(lesson, surface), pygame.time.Clock()
        while viewer.update(clock.tick(_FRAMES_A_SECOND)):
            pass
    finally:
        pygame.display.quit()
    return lesson.problem.probabilities


class Viewer:
    def __init__(self, lesson: Lesson, surface: pygame.Surface) -> None:
        self.lesson, self.screen = lesson, Screen(lesson, KEYS)
        self._waited = 0
        self.screen.draw(surface)
        pygame.display.flip()

    def update(self, milliseconds: int) -> bool:
        """Handles the waiting events and the time that has passed. False once it is closed."""
        lesson, stale = self.lesson, False
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
                return False
            for command in _COMMANDS:
                if key in command.keys:
                    lesson.message = ""
                    command.run(self.screen)
            if event.type == pygame.MOUSEBUTTONDOWN:
                self._click(event.pos, event.button)
            stale |= event.type != pygame.MOUSEMOTION
        self._waited = self._waited + milliseconds if lesson.playing or lesson.episode else 0
        # The first sweeps are the ones to watch; play speeds up as the changes shrink.
        beat = _EPISODE_BEAT if lesson.episode else 400 / (1 + lesson.sweep.number / 6)
        if self._waited >= beat:
            for _ in range(1 if lesson.episode else min(int(self._waited / beat), 50)):
                lesson.advance()
            self._waited, stale = 0, True
        if stale and (surface := pygame.display.get_surface()) is not None:
            self.screen.draw(surface)
            pygame.display.flip()
        return True

    def _click(self, point: tuple[int, int], button: int) -> None:
        position = self.screen.position_at(point)
        if position is not None and button in (pygame.BUTTON_LEFT, pygame.BUTTON_RIGHT):
            self.lesson.selected, self.lesson.episode = position, []
            if button == pygame.BUTTON_RIGHT:
                self.lesson.next_action()
