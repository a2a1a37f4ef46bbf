from .plots.convergence import plot_convergence as plot_convergence
from .plots.curves import plot_learning_curves as plot_learning_curves
from .plots.curves import plot_returns as plot_returns
from .plots.learning import plot_learning as plot_learning
from .raster.animation import animate as animate
from .raster.overlay import render as render
from .results import save_image as save_image
from .viewer.window import view as view
