"""Remedies for the places where Paddle itself must run."""

from __future__ import annotations

import sys
from pathlib import Path

INSTALL_PADDLE = "Install paddlepaddle with pip, or paddlepaddle-gpu for a GPU."


def path_advice(*paths: Path) -> str:
    """After a failure. Paddle hands UTF-8 to calls that expect Windows's own code page."""
    odd = [path for path in paths if not str(path.absolute()).isascii()]
    if sys.platform != "win32" or not odd:
        return ""
    return (
        f"On Windows it may not open {odd[0].parent}, which is not ASCII: keep the model, and set "
        "TEMP, in folders with plain names."
    )
