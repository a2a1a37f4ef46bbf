"""The look that all our Matplotlib plots share, and their conversion to pictures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from pe_gym.rendering.picture import Picture

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SIZE = (8.0, 4.8)


def axes_or_new(ax: Axes | None) -> Axes:
    """New axes belong to pyplot, so that ``plt.show()`` and notebooks show them."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    return ax


def private_figure(height: float = SIZE[1]) -> Figure:
    """Unknown to pyplot, so it needs no display and leaves the user's figures alone."""
    return Figure((SIZE[0], height), dpi=150, layout="constrained", facecolor="white")


def finish(ax: Axes, title: str, x: str, y: str) -> Axes:
    ax.set_title(literal(title), loc="left", fontsize=13)
    ax.set_xlabel(x, fontsize=12)
    ax.set_ylabel(y, fontsize=12)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.set_axisbelow(True)
    return ax


def literal(text: str) -> str:
    """Keeps Matplotlib from reading a label as mathematics."""
    return text.replace("$", r"\$")


def picture_of(figure: Figure) -> Picture:
    pixels, (width, height) = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return Picture(np.frombuffer(pixels, np.uint8).reshape(height, width, 4)[..., :3].copy())
