"""Seeded pictures of text, for the OCR models: uint8 RGB, each with what it says."""

from __future__ import annotations

import functools
import importlib.util
import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Picture = NDArray[np.uint8]

_FONTS = """DejaVuSans DejaVuSans-Bold DejaVuSans-Oblique DejaVuSansMono DejaVuSerif
DejaVuSerif-Bold STIXGeneral STIXGeneralBol""".split()
_WORDS = """account address amount April balance bridge Chapter city customer date delivery due
Edition engine express figure Friday garden harbour invoice January kitchen ledger London market
number office order paid Paris payment price quantity receipt reference river Road shipping station
Street subtotal summer table tax ticket Total value weight window yellow zone""".split()


def line(rng: np.random.Generator, height: int = 48, width: int = 320) -> tuple[Picture, str]:
    """One line, as a detector would crop it."""
    paper, ink = _colours(rng)
    font = _font(rng, round(height * rng.uniform(0.55, 0.75)))
    text = _words(rng, font, width - 12)
    picture = Image.new("RGB", (width, height), paper)
    ImageDraw.Draw(picture).text((int(rng.integers(2, 8)), height // 2), text, ink, font, "lm")
    return _worn(picture, rng), text


def page(
    rng: np.random.Generator, height: int = 480, width: int = 480
) -> tuple[Picture, list[str]]:
    """Lines of several sizes, slightly askew."""
    paper, ink = _colours(rng)
    picture, lines = Image.new("RGB", (width, height), paper), []
    top = int(rng.integers(8, 40))
    while top + (size := int(rng.integers(14, 34))) < height - 12:
        font, left = _font(rng, size), int(rng.integers(10, width // 4))
        lines.append(_words(rng, font, (width - left - 10) * rng.uniform(0.5, 1)))
        ImageDraw.Draw(picture).text((left, top), lines[-1], ink, font)
        top += round(size * rng.uniform(1.5, 2.4))
    turned = picture.rotate(rng.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor=paper)
    return _worn(turned, rng), lines


def _colours(rng: np.random.Generator) -> tuple[tuple[int, ...], tuple[int, ...]]:
    light, dark = tuple(rng.integers(190, 256, 3).tolist()), tuple(rng.integers(0, 80, 3).tolist())
    return (dark, light) if rng.random() < 0.15 else (light, dark)


def _font(rng: np.random.Generator, size: int) -> ImageFont.FreeTypeFont:
    return _load_font(str(rng.choice(_FONTS)), size)


@functools.cache
def _load_font(name: str, size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib ships them, so they are the same on every machine."""
    spec = importlib.util.find_spec("matplotlib")
    if not spec or not spec.origin:
        raise SystemExit("The fonts come with matplotlib: pip install matplotlib")
    return ImageFont.truetype(Path(spec.origin).parent / f"mpl-data/fonts/ttf/{name}.ttf", size)


def _words(rng: np.random.Generator, font: ImageFont.FreeTypeFont, room: float) -> str:
    text = str(rng.integers(10, 100)) if rng.random() < 0.2 else ""
    for _ in range(12):
        word = f"{rng.uniform(1, 999):.2f}" if rng.random() < 0.2 else rng.choice(_WORDS)
        if font.getlength(longer := f"{text} {word}".strip()) <= room:
            text = longer
    return text


def _worn(picture: Image.Image, rng: np.random.Generator) -> Picture:
    """With blur, noise and JPEG loss."""
    blurred = np.asarray(picture.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1))))
    noisy = blurred + rng.normal(0, rng.uniform(0, 8), blurred.shape)
    file = io.BytesIO()
    quality = int(rng.integers(50, 96))
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
