"""``animate``: a GIF of sweeps spreading value, one method beside another."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pe_gym.arrays import Floats
from pe_gym.exact.problem import checked_method
from pe_gym.limits import checked_count, checked_positive
from pe_gym.progress import Progress
from pe_gym.rendering.board import Board
from pe_gym.rendering.colours import ColourScale
from pe_gym.rendering.digits import Digits, brief
from pe_gym.rendering.picture import FilePath, image_tag, write_bytes
from pe_gym.rendering.raster.canvas import Pixels, pixels_of
from pe_gym.rendering.raster.page import compose
from pe_gym.rendering.raster.painting import paint_values
from pe_gym.rendering.traces import MAX_SWEEPS, METHODS, Problem, method_name

_EVERY_SWEEP_UNTIL = 12
_GROWTH = 1.25
_LAST_FRAME_MILLISECONDS = 3000


@dataclass(frozen=True, eq=False, repr=False)
class Animation:
    frames: tuple[Pixels, ...]
    sweeps: tuple[int, ...]
    """The sweep that each frame shows."""
    fps: float

    def save(self, path: FilePath) -> None:
        _require_gif(path)
        write_bytes(path, self._encoded())

    def __repr__(self) -> str:
        return f"<Animation of {self.sweeps[-1]:,} sweeps in {len(self.frames)} frames>"

    def _repr_html_(self) -> str:
        return image_tag(self._encoded(), "gif")

    def _encoded(self) -> bytes:
        # With one palette for all frames, what stands still neither flickers nor is stored twice.
        sample = Image.fromarray(np.vstack([frame[::3, ::3] for frame in self.frames]))
        palette = sample.quantize(255, Image.Quantize.MEDIANCUT)
        first, *rest = (
            Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
            for frame in self.frames
        )
        each = min(max(20, round(1000 / self.fps)), 60_000)
        durations = [each] * len(rest) + [max(each, _LAST_FRAME_MILLISECONDS)]
        buffer = io.BytesIO()
        first.save(buffer, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
        return buffer.getvalue()


def animate(
    source: Any,
    policy: Any,
    path: FilePath | None = None,
    *,
    gamma: float,
    methods: Sequence[str] = METHODS,
    order: Any = None,
    tol: float = 1e-3,
    max_sweeps: int = 2000,
    fps: float = 2.0,
    arrows: bool = False,
    scale: str = "auto",
    panels: Sequence[int] | None = None,
) -> Animation:
    """Sweeps from zero by each method, for at most ``max_sweeps``.

    A method is done when its true error is at most ``tol`` times the largest value. The first
    sweeps get a frame each, and later frames skip more and more. ``order`` is that of the
    in-place sweeps.
    """
    if path is not None:
        _require_gif(path)
    fps, tol = checked_positive("fps", fps), checked_positive("tol", tol)
    max_sweeps = checked_count("max_sweeps", max_sweeps, most=MAX_SWEEPS)
    methods = [methods] if isinstance(methods, str) else list(methods)
    methods = [checked_method(method, METHODS) for method in methods]
    if not 1 <= len(methods) <= 2:
        raise ValueError(f"methods is {methods!r}; it must list one or both of {METHODS}")
    problem = Problem(source, policy, gamma)
    beside, above = (Board(problem.model, room, panels) for room in ((560, 560), (1000, 380)))
    stacked = above.cell_size > beside.cell_size
    board = above if stacked else beside
    if len(board.cells) > 1:
        board, stacked = Board(problem.model, (900, 900), panels), False

    moments = list(_moments(problem, methods, order, tol, max_sweeps))
    on_board, noise = board.cells[board.valued], problem.readings.noise
    final = np.concatenate(
        [problem.readings_at(run.values).values[on_board] for run in moments[-1]]
    )
    colours = ColourScale.spanning(np.append(final, 0), noise=noise, scale=scale)
    digits = Digits.suiting(final, noise)
    frames = []
    for moment in moments:
        paintings, labels = [], []
        for method, run in zip(methods, moment, strict=True):
            readings = problem.readings_at(run.values)
            readings = readings if arrows else replace(readings, arrows=None)
            paintings.append(
                paint_values(board, readings, colours, digits.covering(readings.values[on_board]))
            )
            converged = run.done and problem.is_close(run.values, tol)
            note = f"sweep {run.sweeps:,} · largest error {brief(problem.error(run.values), 2)}"
            labels.append((method_name(method, order), note + " · done" * converged))
        page, _ = compose(
            board, paintings, colours, title=problem.title, labels=labels, stacked=stacked
        )
        frames.append(pixels_of(page))
    numbers = tuple(max(run.sweeps for run in moment) for moment in moments)
    animation = Animation(tuple(frames), numbers, fps)
    if path is not None:
        animation.save(path)
    return animation


class _Run(NamedTuple):
    sweeps: int
    values: Floats
    done: bool


def _moments(
    problem: Problem, methods: list[str], order: Any, tol: float, max_sweeps: int
) -> Iterator[list[_Run]]:
    """The methods sweep in step. Each one's finish gets a frame too."""
    runs = [_Run(0, np.zeros(problem.model.n_states), False)] * len(methods)
    yield runs
    sources = [problem.sweeps(method, order) for method in methods]
    due = 1.0
    with Progress("sweeping", max_sweeps) as progress:
        for number in range(1, max_sweeps + 1):
            finished, runs = sum(run.done for run in runs), list(runs)
            for index, run in enumerate(runs):
                sweep = None if run.done else next(sources[index], None)
                if sweep is None:
                    runs[index] = run._replace(done=True)
                else:
                    runs[index] = _Run(number, sweep.values, problem.is_close(sweep.values, tol))
            if number >= due or number == max_sweeps or sum(run.done for run in runs) > finished:
                yield runs
                due = number + 1 if number < _EVERY_SWEEP_UNTIL else number * _GROWTH
            if all(run.done for run in runs):
                return
            progress.update(number)


def _require_gif(path: FilePath) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"cannot write an animation to {str(path)!r}; end the name in .gif")
