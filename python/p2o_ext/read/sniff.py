"""Tell from a file's first bytes what it is."""

from __future__ import annotations

import re
from pathlib import Path

from p2o_ext.errors import ExportError

_HEAD_BYTES = 4096
_PIR = re.compile(rb'\W*\{\s*"(base_code"\s*:|program"\s*:\s*\{\s*"regions")')
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!", b"(\xb5/\xfd")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar", ".zst")
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_ONNX = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]")  # ir_version, then another field.

_CHECKPOINT = (
    "is a training checkpoint, which holds weights but no graph. Load it into the model's Layer, "
    "and pass that with input_spec, or save it with paddle.jit.save."
)
_ARCHIVE = "is an archive. Unpack it, and pass the folder inside."
_CONVERTED = "is an ONNX model already. Pass the Paddle model (model.json or model.pdmodel)."


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_pir(path: Path) -> bool:
    """Whether it starts as a model.json does, in any of JSON's encodings."""
    return bool(_PIR.match(_head(path).replace(b"\0", b"")))


def is_paddle_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".pdmodel", ".pdiparams", ".pdparams") or (suffix == ".json" and is_pir(path))


def mistake_by_name(path: Path) -> str | None:
    """What a file is that users take for a model, as the end of a sentence about it."""
    suffix = path.suffix.lower()
    if suffix in (".pdparams", ".pdopt", ".pdema"):
        return _CHECKPOINT
    return _ARCHIVE if suffix in _ARCHIVE_SUFFIXES else _CONVERTED if suffix == ".onnx" else None


def refuse_other_kinds(path: Path) -> None:
    """Raise if the file is recognisably neither a program nor weights."""
    head = _head(path)
    if not head:
        mistake: str | None = "is empty. Copy or save the model again."
    elif head.lstrip(b"\xef\xbb\xbf").startswith(b"version https://git-lfs"):
        mistake = "is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
    elif head.startswith(_ARCHIVES) or head[257:262] == b"ustar":
        mistake = _ARCHIVE
    elif _PICKLE.match(head):
        mistake = _CHECKPOINT
    elif _ONNX.match(head):
        mistake = _CONVERTED
    elif head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        mistake = "is a web page, as a failed download leaves. Download the model again."
    else:
        mistake = None
    if mistake:
        raise ExportError(f"{path} {mistake}")
