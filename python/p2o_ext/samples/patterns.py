"""What generated pictures show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Pixels between the random points of an image's coarsest to finest detail.
_WAVELENGTHS = (64, 16, 4)
_WORDS = "Paddle model number 2048 export station yellow Invoice 365 market green table".split()
#: A picture up to this high holds one line of text.
LINE_HEIGHT = 64


def has_channels_last(shape: Sequence[object]) -> bool:
    return shape[-1] in (1, 3) and shape[-3] not in (1, 3)


def image_axes(shape: Sequence[object]) -> tuple[int, int]:
    return (-3, -2) if has_channels_last(shape) else (-2, -1)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
    """Smooth, as photographs are. In white noise, the least shift of a sample changes it all."""
    picture = np.zeros(shape, np.float32)
    for wavelength in _WAVELENGTHS if picture.size else ():
        axes = [axis for axis in image_axes(shape) if shape[axis] > _WAVELENGTHS[-1]]
        coarse = list(shape)
        for axis in axes:
            coarse[axis] = shape[axis] // wavelength + 2
        layer = rng.standard_normal(coarse, np.float32)
        for axis in axes:
            below, share = np.divmod(np.arange(shape[axis]), wavelength)
            weight = (share / wavelength).astype(np.float32).reshape(-1, *[1] * (-axis - 1))
            layer = layer.take(below, axis) * (1 - weight) + layer.take(below + 1, axis) * weight
        picture += layer * (wavelength / _WAVELENGTHS[0]) ** 0.5
    return picture


def printed_text(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
    """Ink near -1 on paper near 1. A faint tint keeps the paper's pixels from being equal."""
    height, width = (shape[axis] for axis in image_axes(shape))
    pages = np.stack([_page(rng, height, width) for _ in range(shape[0])])
    pages = pages.reshape(shape[0], *[1] * (len(shape) - 4), height, width)
    pages = np.expand_dims(pages, -1 if has_channels_last(shape) else -3)
    return np.asarray(0.9 * (pages / 127.5 - 1) + 0.03 * smooth_noise(rng, shape))


def _page(rng: np.random.Generator, height: int, width: int) -> NDArray[Any]:
    from PIL import Image, ImageDraw, ImageFont  # Most exports need not wait for it.

    page, pitch = Image.new("L", (width, height), 255), min(height, LINE_HEIGHT)
    font = ImageFont.load_default(max(pitch * (2 if height == pitch else 1) / 3, 4))
    margin = pitch // 8
    for top in range(0, height - pitch + 1, pitch):
        words = [str(rng.choice(_WORDS))]
        while font.getlength(" ".join(words)) < width - 2 * margin:
            words.append(str(rng.choice(_WORDS)))
        ImageDraw.Draw(page).text((margin, top + margin), " ".join(words[:-1] or words), 0, font)
    return np.asarray(page, np.float32)
