"""The finished picture, as an array, a file or a notebook's output."""

import base64
import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pe_gym.atomic import atomic_path

FilePath = str | os.PathLike[str]
Box = tuple[int, int, int, int]
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".gif": "GIF", ".webp": "WEBP"}
_FORMATS |= {".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF", ".pdf": "PDF"}


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    pixels: NDArray[np.uint8]
    """``(height, width, 3)``."""
    box: Callable[[Any], Box | None] = lambda _: None
    """An observation's cell as ``(left, top, width, height)``, or None if it has none."""

    def save(self, path: FilePath) -> None:
        write_bytes(path, self.encoded(image_format(path)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.pixels, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Picture, {self.pixels.shape[1]} by {self.pixels.shape[0]} pixels>"

    def _repr_png_(self) -> bytes:
        return self.encoded("PNG")

    def encoded(self, form: str) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(self.pixels).save(buffer, form, quality=95)
        return buffer.getvalue()


def image_format(path: FilePath) -> str:
    form = _FORMATS.get(Path(path).suffix.lower())
    if form is None:
        raise ValueError(
            f"cannot tell the kind of image from {os.fspath(path)!r}; "
            f"end the name in one of {', '.join(_FORMATS)}"
        )
    return form


def write_bytes(path: FilePath, data: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def image_tag(data: bytes, kind: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img src="{source}" alt="values" style="max-width:100%;max-height:40em"/>'
