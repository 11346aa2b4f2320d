"""Name the file of a large model's weights, and remove such files once no model needs them."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import re
from pathlib import Path

_DIGEST_DIGITS = 16
#: An ONNX file begins with its IR version, which is field 1 of the message.
_ONNX_START = b"\x08"


def data_name(model: Path, digest: str) -> str:
    """The name follows the contents, so an old graph can never open new weights."""
    return f"{model.name}.{digest[:_DIGEST_DIGITS]}.data"


def stored_size(model: Path) -> int:
    """In bytes, with its file of weights."""
    model = model.resolve()
    own = (data for data in _data_files(model) if _may_name(model, data))
    return sum(file.stat().st_size for file in (model, *own))


def remove_unused_data(model: Path) -> None:
    """Of the data files that were written for this path. A renamed model still names its own."""
    for data in _data_files(model):
        others = (file for file in model.parent.iterdir() if file.suffix != ".data")
        if not any(_may_name(file, data) for file in itertools.chain([model], others)):
            with contextlib.suppress(OSError):  # On Windows, a runtime may still have it open.
                data.unlink()


def _data_files(model: Path) -> list[Path]:
    ours = re.compile(rf"{re.escape(model.name)}\.[0-9a-f]{{{_DIGEST_DIGITS}}}\.data")
    return [file for file in model.parent.iterdir() if ours.fullmatch(file.name)]


def _may_name(file: Path, data: Path) -> bool:
    """Goes by the digest alone, since some file systems change the rest of a name."""
    ending = "".join(data.suffixes[-2:]).encode()
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            if stream.read(1) != _ONNX_START:
                return False
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as contents:
                return contents.find(ending) >= 0
    except OSError:
        return True
