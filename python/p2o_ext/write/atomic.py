"""Put a model in place atomically: the path holds the old model or the new one, never a mix."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from p2o_ext.errors import ExportError, OptionError
from p2o_ext.progress import progress
from p2o_ext.read import locate
from p2o_ext.read.sniff import is_paddle_file
from p2o_ext.write.folder_lock import locked
from p2o_ext.write.serialize import Chunk, Serialized

_T = TypeVar("_T")
_DIGEST_DIGITS = 16


def default_destination(program: Path) -> Path:
    stem = locate.stem(program)
    return program.with_name(f"{'model' if stem == '__model__' else stem}.onnx")


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise OptionError(f"save_file {path} is a folder or a device. Name a file instead.")
    if any(path.samefile(file) for file in inputs) or is_paddle_file(path):
        raise OptionError(
            f"save_file {path} is one of the model's input files, and would be overwritten. "
            "Choose another name."
        )


def write(model: Serialized, path: Path, approve: Callable[[Path], _T]) -> _T:
    """`approve` sees the finished file in a temporary folder, and raises to keep it from `path`."""
    try:
        with (
            _folder_for(path),
            tempfile.TemporaryDirectory(prefix=".p2o_ext-", dir=path.parent) as folder,
        ):
            staged = Path(folder, path.name)
            data = _stage(model, staged)
            approval = approve(staged)
            _commit(staged, data, path)
            return approval
    except OSError as error:
        raise ExportError(
            f"{path} cannot be written: {error.strerror or error}. Free some space, or pass a "
            "save_file in a folder that you can write to."
        ) from error


@contextlib.contextmanager
def _folder_for(path: Path) -> Iterator[None]:
    missing = [folder for folder in path.parents if not folder.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for folder in missing:
            with contextlib.suppress(OSError):  # Another export may have filled it.
                folder.rmdir()
        raise


def _stage(model: Serialized, staged: Path) -> Path | None:
    """Returns the external data file, if there is one.

    That file is named after its contents, so an old graph can never open new weights.
    """
    with progress("Writing", model.size, "B") as advance:
        if not model.needs_external_data:
            _write_file(staged, model.single_file(), lambda chunk: advance(len(chunk)))
            return None
        digest, unnamed = hashlib.sha256(), staged.with_name(f"{staged.name}.data")

        def note(chunk: Chunk) -> None:
            digest.update(chunk)
            advance(len(chunk))

        _write_file(unnamed, model.external_data(), note)
    data = unnamed.rename(f"{staged}.{digest.hexdigest()[:_DIGEST_DIGITS]}.data")
    _write_file(staged, model.graph_file(data.name), len)
    return data


def _write_file(path: Path, chunks: Iterable[Chunk], on_chunk: Callable[[Chunk], object]) -> None:
    with path.open("xb") as file:
        for chunk in chunks:
            file.write(chunk)
            on_chunk(chunk)
        file.flush()
        os.fsync(file.fileno())


def _commit(staged: Path, data: Path | None, path: Path) -> None:
    """Renaming the graph is the one step that switches models. Old data goes only after it."""
    ours = re.compile(rf"{re.escape(path.name)}\.[0-9a-f]{{{_DIGEST_DIGITS}}}\.data")
    with locked(path.parent):  # Or another export could delete the data that this one puts there.
        earlier = {file.name for file in path.parent.iterdir() if ours.fullmatch(file.name)}
        new = {data.name} if data else set()
        try:
            if data:
                data.replace(path.with_name(data.name))
            staged.replace(path)
        finally:
            for name in new - earlier if staged.exists() else earlier - new:
                path.with_name(name).unlink(missing_ok=True)
