"""Let one export at a time hold a folder. The system frees the lock of a process that dies."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_LOCK_FILE = ".p2o_ext-lock"
#: On Windows, a lock that is held cannot be told from a folder that may not be written.
_PATIENCE_SECONDS = 60


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock is held. On some network file systems it never is."""
    if sys.platform == "win32":
        with _holding_file(folder / _LOCK_FILE, _PATIENCE_SECONDS * wait) as is_held:
            yield is_held
    else:
        import fcntl

        descriptor, is_held = os.open(folder, os.O_RDONLY), False
        try:
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                is_held = True
            yield is_held
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def _holding_file(file: Path, seconds: float) -> Iterator[bool]:
    """Windows cannot lock a folder. But it deletes no file that a living process has open."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            file.unlink(missing_ok=True)
            stream = file.open("xb")
            break
        except (FileExistsError, PermissionError):
            if time.monotonic() >= deadline:
                yield False
                return
            time.sleep(0.01)
    try:
        yield True
    finally:
        stream.close()
        with contextlib.suppress(OSError):  # The next export may hold it already.
            file.unlink()
