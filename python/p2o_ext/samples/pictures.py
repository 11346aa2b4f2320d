"""Decode a picture's file to what a viewer shows."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from p2o_ext.errors import OptionError

if TYPE_CHECKING:
    from PIL.Image import Image

#: Pillow's name of each format that is read -> its suffixes. Some others would start a program.
_FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "BMP": ".bmp",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "JPEG2000": ".jp2",
    "PPM": ".pbm .pgm .pnm .ppm",
}
SUFFIXES = frozenset(" ".join(_FORMATS.values()).split())


def read_picture(file: Path) -> NDArray[np.uint8]:
    """RGB, as [height, width, 3]."""
    # An export without pictures need not wait for Pillow.
    from PIL import Image, ImageOps, UnidentifiedImageError

    Image.init()
    try:
        with Image.open(file, formats=[x for x in _FORMATS if x in Image.OPEN]) as stored:
            return np.asarray(_as_rgb(ImageOps.exif_transpose(stored)))
    except UnidentifiedImageError:
        reason = "it is damaged, or is not a picture"
        if file.suffix.lower() not in SUFFIXES:
            reason = "it is not an .npz file or a picture"
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds.
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
    raise OptionError(f"The sample {file} cannot be read: {reason}. Replace it or leave it out.")


def _as_rgb(picture: Image) -> Image:
    from PIL import Image

    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        grey = np.nan_to_num(np.asarray(picture, np.float32))
        scale = 1 / 257 if picture.mode != "F" else 255 if grey.max() <= 1 else 1
        picture = Image.fromarray(np.rint(grey * scale).clip(0, 255).astype(np.uint8))
    elif picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        shown = ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB")
        picture = shown or picture
    elif picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("RGB")
