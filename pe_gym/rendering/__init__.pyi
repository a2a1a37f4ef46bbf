from .plots.convergence import plot_convergence as plot_convergence
from .plots.curves import plot_learning_curves as plot_learning_curves
from .plots.learning import plot_learning as plot_learning
from .plots.returns import plot_returns as plot_returns
from .results import save_image as save_image
from .verb import render as render
from .viewer.animation import animate as animate
from .viewer.opening import view as view
