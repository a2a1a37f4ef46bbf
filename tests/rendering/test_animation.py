from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageSequence

import pe_gym as pe

CORRIDOR, RIGHT = "pe_gym/Corridor-v0", [1, 1, 1, 1]


def test_backward_sweeps_finish_at_once_while_two_arrays_take_three(tmp_path):
    path = tmp_path / "sweeps.gif"
    animation = pe.animate(CORRIDOR, RIGHT, path, gamma=0.9, order="backward")
    assert animation.sweeps == (0, 1, 2, 3)
    frames = [np.asarray(f.convert("RGB"), int) for f in ImageSequence.Iterator(Image.open(path))]
    assert len(frames) == 4
    assert np.abs(frames[1] - animation.frames[1]).mean() < 2

    # A corridor's two boards are stacked, with the in-place one below.
    middle = (len(frames[0]) + 38) // 2
    moved = [(a != b).any(axis=(1, 2)) for a, b in pairwise(frames)]
    assert [rows[:middle].any() for rows in moved] == [True, True, True]
    assert [rows[middle:].any() for rows in moved] == [True, False, False]


def test_a_long_run_skips_frames_and_stops_at_the_limit():
    table = {0: {0: [(1.0, 0, 1.0, False)]}}
    sweeps = pe.animate(table, "uniform", gamma=0.9999, max_sweeps=300).sweeps
    assert sweeps[:13] == tuple(range(13)) and sweeps[-1] == 300 and len(sweeps) < 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "sweeps.png"}, "end the name in .gif"),
        ({"methods": ["direct"]}, "method is 'direct'"),
        ({"methods": []}, "one or both"),
        ({"fps": 0}, "fps is 0"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        pe.animate(CORRIDOR, RIGHT, gamma=0.9, **options)
