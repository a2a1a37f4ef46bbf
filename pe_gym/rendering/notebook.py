"""Gives results their pictures in a notebook. The drawing libraries load with the first one."""

from pe_gym.results import Result, picture_html

MAX_STATES_DRAWN = 100_000


@picture_html.register
def _image_of(result: Result) -> str:
    from pe_gym.rendering.board import MAX_PANELS
    from pe_gym.rendering.picture import image_tag
    from pe_gym.rendering.results import DRAWABLE, picture_for

    model = getattr(result, "model", None)
    too_large = model is not None and (
        model.n_states > MAX_STATES_DRAWN
        or (model.layout is not None and len(model.layout.cells) > MAX_PANELS)
    )
    if too_large or not isinstance(result, DRAWABLE):
        return ""
    return image_tag(picture_for(result).encoded("PNG"), "png")
