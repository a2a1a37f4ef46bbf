"""The widget in real JupyterLab, and the slider page, driven by clicks in Chromium."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image

import pe_gym as pe
from pe_gym.rendering.drawing.inks import ACCENT

playwright = pytest.importorskip("playwright.sync_api")
nbformat = pytest.importorskip("nbformat")
pytest.importorskip("jupyterlab")
pytest.importorskip("anywidget")
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
expect = playwright.expect

CELLS = [
    'import pe_gym as pe\nviewer = pe.view("FrozenLake-v1", gamma=0.99, seed=0)\nviewer',
    'print("policy", viewer.policy[14].tolist())',
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page():
    expect.set_options(timeout=90_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser.new_page(viewport={"width": 1500, "height": 1200})
        browser.close()


@pytest.fixture
def notebook_address(tmp_path):
    cells = list(map(nbformat.v4.new_code_cell, CELLS))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "view.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], os.urandom(16).hex()
    folders = ("CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR")
    variables = os.environ | {f"JUPYTER_{name}": str(tmp_path / name) for name in folders}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"]
    # Without these it would look for news, updates and extensions on the internet.
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stderr=subprocess.DEVNULL) as lab:
        try:
            for _ in range(600):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/api") as answer:
                    assert "version" in json.load(answer)
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/lab/tree/view.ipynb?token={token}"
        finally:
            lab.terminate()


def run_cell(page, number):
    page.locator(".jp-Cell .cm-content").nth(number).click()
    page.keyboard.press("Control+Enter")


def pixels(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"), int)


def test_the_widget_in_jupyterlab(page, notebook_address):
    page.goto(notebook_address)
    expect(page.get_by_text("| Idle")).to_be_visible()
    run_cell(page, 0)
    viewer = page.locator(".pe-viewer")
    status, board, backup = map(viewer.locator, (".pe-status", ".pe-board img", ".pe-backup"))

    def press(label):
        viewer.get_by_role("button", name=label, exact=True).click()

    expect(status).to_contain_text("sweep 0 · true error 0.434")
    first_board, first_backup = pixels(board), pixels(backup)
    press("step")
    expect(status).to_contain_text("sweep 1")
    assert (pixels(board) != first_board).any()

    # The start is selected, so state 14 lies two cells to its right and three below.
    start, frame = viewer.locator(".pe-selected").bounding_box(), board.bounding_box()
    x, y = start["x"] + 2.5 * start["width"], start["y"] + 3.5 * start["height"]
    board.click(position={"x": x - frame["x"], "y": y - frame["y"]}, button="right")
    expect(viewer.locator(".pe-message")).to_have_text(["The values have converged."])
    assert (pixels(backup) != first_backup).any()
    run_cell(page, 1)
    expect(page.get_by_text("policy [1.0, 0.0, 0.0, 0.0]")).to_be_visible()

    viewer.locator("select[name=method]").select_option("policy_iteration")
    viewer.locator("select[name=gamma]").select_option("0.9")
    expect(viewer.locator(".pe-title")).to_contain_text("0.9 · policy iteration")
    press("exact values")
    expect(status).to_have_text("optimal values · start value 0.06889")
    press("watch an episode")
    expect(viewer.locator(".pe-message")).to_contain_text("step")
    assert (np.abs(pixels(viewer.locator(".pe-board")) - ACCENT).max(axis=2) < 4).sum() > 200
    assert page.locator(".jp-RenderedText[data-mime-type*=stderr]").count() == 0


def test_the_slider_page(page, tmp_path):
    path = tmp_path / "sweeps.html"
    pe.animate("pe_gym/Corridor-v0", [1] * 4, path, gamma=0.9, fps=20)
    page.goto(path.as_uri())
    first = pixels(page.locator("img:visible"))
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator("output")).to_have_text("sweep 1")
    assert (pixels(page.locator("img:visible")) != first).any()
    page.get_by_role("button").click()
    expect(page.locator("output")).to_have_text("sweep 3")
