import base64
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image

import pe_gym as pe
from pe_gym.rendering import save_image
from pe_gym.sampling import learning_curves

LAKE = "FrozenLake-v1"
LABEL = r"<b>R&D</b> $\cost{$"


def episodes():
    return pe.rollout(LAKE, "uniform", episodes=200, seed=0)


RESULTS = {
    "evaluate": lambda: pe.evaluate(LAKE, "uniform", gamma=0.9),
    "solve": lambda: pe.solve(LAKE, gamma=1, horizon=20),
    "forecast": lambda: pe.forecast(LAKE, "uniform", gamma=0.9),
    "rollout": episodes,
    "compare": lambda: pe.compare(LAKE, "uniform", gamma=0.9, episodes=100, seed=0),
    "estimate": lambda: pe.estimate(episodes(), gamma=0.9, method="td0"),
    "curves": lambda: learning_curves(episodes(), gamma=0.9, methods="td0"),
}


def parsed(result):
    return ElementTree.fromstring(result._repr_html_())


@pytest.mark.parametrize("verb", RESULTS)
def test_a_notebook_shows_the_summary_and_the_picture_that_is_saved(verb, tmp_path):
    result, open_before = RESULTS[verb](), pyplot.get_fignums()
    page = parsed(result)
    rows = [tuple(cell.text or "" for cell in row) for row in page.iter("tr")]
    assert rows and set(result.summary_rows()) <= set(rows)
    shown = base64.b64decode(page.find("img").get("src").partition(",")[2])
    save_image(LAKE, result, tmp_path / "result.png")
    assert np.array_equal(Image.open(io.BytesIO(shown)), Image.open(tmp_path / "result.png"))
    assert pyplot.get_fignums() == open_before


def test_a_forecast_is_drawn_as_visits():
    picture = pe.render(RESULTS["forecast"]())
    start, far = (
        np.asarray(picture)[picture.box(s)[1] + 20, picture.box(s)[0] + 100] for s in (0, 14)
    )
    assert start.sum() > far.sum() + 300


def test_users_labels_stay_text():
    model = pe.Model({0: {0: [(1.0, 0, 1.0, True)]}}).replace(name=LABEL, action_names=(LABEL,))
    result = pe.evaluate(model, "uniform", gamma=1)
    for page in (parsed(result), parsed(result.explain(0))):
        assert page.find(".//b") is None
        assert LABEL in "".join(page.itertext())
