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


def test_planners_side_by_side_and_their_convergence():
    planners = {"gamma": 0.9, "methods": ["policy_iteration", "value_iteration"]}
    assert pe.animate(CORRIDOR, [0] * 4, **planners).sweeps == (0, 1, 2, 3, 4)
    lines = pe.plot_convergence(CORRIDOR, [0] * 4, **planners).get_lines()
    heights = {line.get_label(): line.get_ydata() for line in lines}
    assert heights["value iteration: true error"][:3] == pytest.approx([1.71, 0.81, 0])
    assert heights["policy iteration: true error"] == pytest.approx([9, 8.1, 7.29, 0])
    timed = pe.plot_convergence(CORRIDOR, by="time", **planners)
    assert timed.get_xlabel() == "seconds"
    assert all((np.diff(line.get_xdata()) > 0).all() for line in timed.get_lines())


def test_a_page_holds_every_frame_and_keeps_a_name_as_text(tmp_path):
    model = pe.from_env(CORRIDOR).replace(name="<script>$x</script>")
    pe.animate(model, RIGHT, tmp_path / "sweeps.html", gamma=0.9)
    page = (tmp_path / "sweeps.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 4
    assert "&lt;script&gt;$x" in page and page.count("<script>") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "sweeps.png"}, "end the name in .gif"),
        ({"methods": ["direct"]}, "method is 'direct'"),
        ({"methods": []}, "one or two"),
        ({"fps": 0}, "fps is 0"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        pe.animate(CORRIDOR, RIGHT, gamma=0.9, **options)
