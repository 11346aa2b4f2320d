"""Put a model in place atomically: the path holds the old model or the new one, never a mix."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from p2o_ext.errors import ExportError, OptionError
from p2o_ext.progress import progress
from p2o_ext.read import locate
from p2o_ext.read.sniff import is_paddle_file
from p2o_ext.write.external_data import data_name, remove_unused_data
from p2o_ext.write.folder_lock import locked
from p2o_ext.write.serialize import Chunk, Serialized
from p2o_ext.write.temporary import temporary_folder

_T = TypeVar("_T")
#: On Windows, a virus scanner or an indexer holds a new file open for a moment.
_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1)
#: Unless long paths are switched on, Windows reports a longer one as missing.
_LONGEST_WINDOWS_PATH = 247


def default_destination(program: Path) -> Path:
    stem = locate.stem(program)
    return program.with_name(f"{'model' if stem == '__model__' else stem}.onnx")


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    if not os.path.exists(path):  # noqa: PTH110 (Path's raises if the folder may not be read)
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
    with _failure_explained(path):
        target = _behind_link(path)
        if model.needs_external_data and target != path and target.parent != path.parent.resolve():
            raise OptionError(
                f"save_file {path} is a link into another folder, and a runtime that opened it "
                f"would not find this model's file of weights. Pass {target} instead."
            )
        with _folder_for(target), temporary_folder(target.parent) as folder:
            staged = folder / target.name
            data = _stage(model, staged)
            approval = approve(staged)
            _commit(staged, data, target)
            return approval


def write_bytes(contents: bytes, path: Path) -> None:
    """For a small file beside the model."""
    with _failure_explained(path):
        target = _behind_link(path)
        with temporary_folder(target.parent) as folder:
            staged = folder / target.name
            _write_file(staged, [contents], len)
            _copy_permissions(target, staged)
            _replace(staged, target)


def _behind_link(path: Path) -> Path:
    """A link may name a file that does not exist yet. A loop of links is an OSError."""
    if not path.is_symlink():
        return path
    with contextlib.suppress(FileNotFoundError):
        path.stat()
    return path.resolve()


@contextlib.contextmanager
def _failure_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = str(error.strerror or error).rstrip(".")
        raise ExportError(f"{path} cannot be written: {cause}. {_remedy(error)}") from error


def _remedy(error: OSError) -> str:
    is_windows = sys.platform == "win32"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Free some space, or pass a save_file on another disk."
    is_long = is_windows and len(str(Path(error.filename or "").absolute())) > _LONGEST_WINDOWS_PATH
    if error.errno == errno.ENAMETOOLONG or (is_long and isinstance(error, FileNotFoundError)):
        return "Pass a save_file with a shorter path."
    if is_windows and isinstance(error, PermissionError) and error.filename2:
        return "Close the program that has it open, or clear its read-only attribute."
    return "Pass a save_file in a folder that you can write to."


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
    """Returns the external data file, if there is one."""
    with progress("Writing", model.size, "B") as advance:
        if not model.needs_external_data:
            _write_file(staged, model.single_file(), lambda chunk: advance(len(chunk)))
            return None
        digest, unnamed = hashlib.sha256(), staged.with_name(f"{staged.name}.data")

        def note(chunk: Chunk) -> None:
            digest.update(chunk)
            advance(len(chunk))

        _write_file(unnamed, model.external_data(), note)
    data = staged.with_name(data_name(staged, digest.hexdigest()))
    _replace(unnamed, data)
    _write_file(staged, model.graph_file(data.name), len)
    return data


def _write_file(path: Path, chunks: Iterable[Chunk], on_chunk: Callable[[Chunk], object]) -> None:
    with path.open("xb") as file:
        for chunk in chunks:
            file.write(chunk)
            on_chunk(chunk)
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
            import fcntl

            with contextlib.suppress(OSError):  # Not every file system can.
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def _commit(staged: Path, data: Path | None, path: Path) -> None:
    """Renaming the graph is the one step that switches models. Old data goes only after it."""
    for file in filter(None, (staged, data)):
        _copy_permissions(path, file)
    with locked(path.parent):  # Or another export could delete the data that this one puts there.
        try:
            if data:
                _replace(data, path.with_name(data.name))
            _replace(staged, path)
        finally:
            remove_unused_data(path)


def _copy_permissions(earlier: Path, new: Path) -> None:
    """As far as this user and this file system allow. Windows has no such modes."""
    if sys.platform != "win32" and earlier.exists():
        status = earlier.stat()
        for owner in (-1, status.st_uid):
            with contextlib.suppress(OSError):
                os.chown(new, owner, status.st_gid)
        with contextlib.suppress(OSError):
            new.chmod(stat.S_IMODE(status.st_mode))


def _replace(new: Path, path: Path) -> None:
    for pause in _RETRY_SECONDS if sys.platform == "win32" else ():
        try:
            new.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    new.replace(path)
