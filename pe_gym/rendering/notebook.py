"""Gives results their pictures in a notebook. The drawing libraries load with the first one."""

from pe_gym.results import Result, picture_html


@picture_html.register
def _image_of(result: Result) -> str:
    from pe_gym.rendering.picture import image_tag
    from pe_gym.rendering.results import is_quick_to_draw, picture_for

    picture = picture_for(result) if is_quick_to_draw(result) else None
    return "" if picture is None else image_tag(picture.encoded("PNG"), "png")
