"""Temporary folders. One that a killed export has left is removed by the next."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from p2o_ext.write.folder_lock import locked

_NAME = re.compile(r"\.p2o_ext-[a-z0-9_]{8}")


@contextlib.contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """By default among the system's temporary files. It is locked for as long as it is in use."""
    # On Windows, a file keeps the access list of a private folder after it is moved out.
    mode = 0o777 if parent and sys.platform == "win32" else 0o700
    parent = parent or Path(tempfile.gettempdir()).absolute()
    _remove_abandoned(parent)
    while True:
        folder = parent / f".p2o_ext-{os.urandom(4).hex()}"
        with contextlib.ExitStack() as stack:
            folder.mkdir(mode)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            # Until it is locked, another export may take it for abandoned.
            with contextlib.suppress(FileNotFoundError):
                stack.enter_context(locked(folder))
            if folder.exists():
                yield folder
                return


def _remove_abandoned(parent: Path) -> None:
    with contextlib.suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            if _NAME.fullmatch(entry.name) and entry.is_dir(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    _remove_if_unlocked(Path(entry.path))


def _remove_if_unlocked(folder: Path) -> None:
    with locked(folder, wait=False) as is_held:
        if not is_held:
            return
        shutil.rmtree(folder, ignore_errors=True)
    folder.rmdir()  # On Windows, the lock's own file has kept it until now.
