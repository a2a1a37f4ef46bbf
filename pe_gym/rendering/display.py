"""Opens a window, or says that there is no display."""

import os

import pygame

_UNSEEN_DRIVERS = ("dummy", "offscreen", "evdev")


class NoDisplayError(OSError):
    """A window was asked for on a machine that cannot show one."""


def open_window(size: tuple[int, int], *, remedy: str, flags: int = 0) -> pygame.Surface:
    problem = f"there is no display to open a window on; {remedy}"
    try:
        pygame.display.init()
        # Without a display SDL falls back to a driver that shows nothing, and reports no error.
        driver = pygame.display.get_driver()
        if driver in _UNSEEN_DRIVERS and os.environ.get("SDL_VIDEODRIVER") != driver:
            pygame.display.quit()
            raise NoDisplayError(problem)
        pygame.display.set_caption("pe-gym")
        return pygame.display.set_mode(size, flags)
    except pygame.error as error:
        raise NoDisplayError(f"{problem} (SDL says: {error})") from error
