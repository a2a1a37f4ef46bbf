import subprocess
import sys

import numpy as np
import pygame
import pytest
from gym_ids import CLIFF, TAXI

import pe_gym as pe
from pe_gym.rendering.display import open_window
from pe_gym.rendering.drawing.inks import ACCENT
from pe_gym.rendering.traces import Problem
from pe_gym.rendering.viewer.lesson import Lesson
from pe_gym.rendering.viewer.window import ViewerWindow

CORRIDOR, RIGHT = "pe_gym/Corridor-v0", [1, 1, 1, 1]
ANSWER = [-2.71, -1.9, -1, 0]


@pytest.fixture(autouse=True)
def closed_afterwards():
    yield
    pygame.display.quit()


def opened(source, policy, gamma):
    lesson = Lesson(Problem(source, policy, gamma), "in_place", "forward", 0)
    return ViewerWindow(lesson, open_window((1280, 740), remedy=""))


def post(*keys):
    for key in keys:
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(key)))


def press(viewer, *keys):
    post(*keys)
    assert viewer.update(0)
    return viewer.lesson.values


def click(viewer, position, button=1):
    at = viewer.box_of(position).center
    pygame.event.post(pygame.event.Event(pygame.MOUSEBUTTONDOWN, pos=at, button=button))
    assert viewer.update(0)


def played_out(viewer):
    while viewer.lesson.playing:
        viewer.update(60_000)
    return viewer.lesson.values


def on_screen(box):
    return pygame.surfarray.array3d(pygame.display.get_surface().subsurface(box)).swapaxes(0, 1)


def test_sweeps_step_forward_and_back_and_the_cells_follow():
    viewer = opened(CORRIDOR, RIGHT, 0.9)
    assert press(viewer, "right") == pytest.approx([-1, -1, -1, 0])
    before = [on_screen(viewer.box_of(state)) for state in range(3)]
    assert press(viewer, "right") == pytest.approx([-1.9, -1.9, -1, 0])
    same = [(on_screen(viewer.box_of(state)) == before[state]).all() for state in range(3)]
    assert same == [False, False, True]
    assert press(viewer, "left") == pytest.approx([-1, -1, -1, 0])
    assert not press(viewer, "r").any()


def test_order_and_method_can_be_switched():
    viewer = opened(CORRIDOR, RIGHT, 0.9)
    assert press(viewer, "o", "right") == pytest.approx(ANSWER)
    assert press(viewer, "m", "right") == pytest.approx([-1, -1, -1, 0])


def test_play_runs_to_the_answer_and_follows_a_new_gamma():
    viewer = opened(CORRIDOR, RIGHT, 0.9)
    press(viewer, "space")
    assert played_out(viewer) == pytest.approx(ANSWER)
    press(viewer, "down")
    assert played_out(viewer) == pytest.approx([-2.44, -1.8, -1, 0])


def test_a_click_shows_a_backup_whose_numbers_are_live():
    viewer = opened("FrozenLake-v1", "uniform", 0.99)
    panel = pygame.Rect(860, 0, 420, 640)
    first = on_screen(panel)
    click(viewer, 14)
    assert viewer.lesson.selected == 14
    second = on_screen(panel)
    press(viewer, "right")
    assert (first != second).any() and (second != on_screen(panel)).any()
    press(viewer, "r")
    assert viewer.lesson.shown.explain(14).value == pytest.approx(0.25)


def test_values_respond_to_a_changed_action_even_if_it_makes_a_loop():
    viewer = opened(CORRIDOR, RIGHT, 1)
    click(viewer, 1, button=3)
    assert played_out(viewer).tolist() == [-np.inf, -np.inf, -1, 0]
    press(viewer, "a")
    assert played_out(viewer) == pytest.approx([-3, -2, -1, 0])


@pytest.mark.parametrize(
    ("env", "gamma", "best"),
    [("FrozenLake-v1", 0.99, 0.542025932), (CLIFF, 1, -13), ("Blackjack-v1", 1, -0.043113)],
)
def test_improving_reaches_the_optimum_and_can_be_undone(env, gamma, best):
    viewer = opened(env, "uniform", gamma)
    first = press(viewer, "x")
    press(viewer, *["i"] * 15)
    assert "stable" in viewer.lesson.message
    assert viewer.lesson.problem.exact.start_value == pytest.approx(best, abs=1e-6)
    assert press(viewer, "u") == pytest.approx(first)


@pytest.mark.parametrize(
    ("env", "gamma", "best"),
    [("FrozenLake-v1", 0.9, 0.068890905), (CLIFF, 1, -13), ("Blackjack-v1", 1, -0.043113)],
)
@pytest.mark.parametrize("keys", [["p"], ["p", "m"]], ids=["value iteration", "policy iteration"])
def test_planners_reach_the_optimum_and_show_its_policy(env, gamma, best, keys):
    viewer = opened(env, "uniform", gamma)
    press(viewer, *keys, "space")
    model = viewer.lesson.model
    assert played_out(viewer) @ model.start == pytest.approx(best, abs=1e-6)
    earned = pe.evaluate(model, viewer.lesson.policy, gamma=gamma).start_value
    assert earned == pytest.approx(best, abs=1e-6)


def test_value_iteration_backs_up_the_best_action_until_one_is_changed_by_hand():
    viewer = opened("FrozenLake-v1", "uniform", 0.99)
    assert press(viewer, "p", "right")[14] == pytest.approx(1 / 3)
    assert viewer.lesson.shown.explain(14).value == pytest.approx(1 / 3 + 0.99 / 9)
    click(viewer, 14, button=3)
    assert viewer.lesson.trace.method == "in_place"


def test_an_episode_walks_the_agent_to_the_goal():
    viewer = opened(CORRIDOR, RIGHT, 0.9)
    press(viewer, "e")
    for state in range(4):
        box = viewer.box_of(state)
        assert on_screen(box)[box.height // 2, box.width // 2].tolist() == pytest.approx(
            ACCENT, abs=4
        )
        viewer.update(1000)
    viewer.update(1000)
    assert viewer.lesson.message == "Ended at step 3, with a return of −2.71."


def test_taxi_shows_one_panel_at_a_time():
    viewer = opened(TAXI, "uniform", 0.9)
    first = viewer.lesson.selected
    press(viewer, "tab", "q")
    assert viewer.box_of(first) is None
    assert viewer.box_of(viewer.lesson.selected).width > 80


def test_a_bare_table_can_be_viewed_but_has_no_episode():
    viewer = opened({0: {0: [(1.0, 0, 1.0, False)]}}, "uniform", 0.5)
    assert press(viewer, "right", "right", "e") == pytest.approx([1.5])
    assert "needs a start" in viewer.lesson.message


def test_view_returns_the_policy_as_it_was_left():
    pygame.display.init()
    post("i", "escape")
    assert pe.view(CORRIDOR, gamma=0.9)[:3].tolist() == [[0, 1]] * 3
    assert not pygame.display.get_init()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_the_command_says_when_there_is_no_display(monkeypatch, tmp_path):
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    command = [sys.executable, "-m", "pe_gym", "view", "FrozenLake-v1", "--gamma", "0.9"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stdout) == (2, "")
    assert "there is no display" in run.stderr
