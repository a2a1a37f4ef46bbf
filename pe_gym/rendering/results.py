"""The one picture that suits each kind of result, for ``--image`` and notebooks."""

from typing import Any

import numpy as np

from pe_gym.exact.forecast.forecasting import Forecast
from pe_gym.exact.result import Evaluation
from pe_gym.learning import Learning, Study, Tracker
from pe_gym.model import Model
from pe_gym.rendering.picture import FilePath, Picture
from pe_gym.rendering.plots.curves import plot_learning_curves, plot_returns
from pe_gym.rendering.plots.figures import picture_of, private_figure
from pe_gym.rendering.plots.learning import plot_learning
from pe_gym.rendering.raster.overlay import render
from pe_gym.sampling import Comparison, Episodes, Estimate, LearningCurves

_PLOTTED = (Episodes, Comparison, LearningCurves, Learning, Study, Tracker)
DRAWABLE = (Evaluation, Forecast, Estimate, *_PLOTTED)


def save_image(source: Any, result: Any, path: FilePath) -> None:
    """Writes the result's picture. ``source`` lends its map to values that have no model."""
    picture_for(result, source).save(path)


def picture_for(result: Any, source: Any = None) -> Picture:
    if isinstance(result, Estimate):
        return render(result.model or _model_of_seen(result), result)
    if not isinstance(result, _PLOTTED):
        return render(getattr(result, "model", source), result)
    figure = private_figure()
    if isinstance(result, LearningCurves):
        plot_learning_curves(result, ax=figure.add_subplot())
    elif isinstance(result, Learning | Study | Tracker):
        plot_learning(result, ax=figure.add_subplot())
    else:
        # Episodes with no discount of their own are summarised undiscounted, so the plot is too.
        undiscounted = isinstance(result, Episodes) and result.gamma is None
        plot_returns(result, gamma=1.0 if undiscounted else None, ax=figure.add_subplot())
    return picture_of(figure)


def _model_of_seen(estimate: Estimate) -> Model:
    """Where the env has no model, this one only lists the observations for a chart's axis."""
    states = np.arange(len(estimate.observations))
    listing = Model.from_outcomes(
        (len(states), 1),
        states=states,
        actions=0,
        probabilities=1,
        successors=states,
        rewards=0,
        done=False,
    )
    return listing.replace(observations=estimate.observations, name=estimate.episodes.name)
