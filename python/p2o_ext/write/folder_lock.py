"""Let one export at a time change a folder. The system frees the lock of a process that dies."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_LOCK_FILE = ".p2o_ext-lock"
#: The lock is held for two renames, so a file that stays this long is left from a power cut.
_PATIENCE_SECONDS = 10


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        descriptor = _create_alone(folder / _LOCK_FILE, os.O_TEMPORARY)  # Closing deletes it.
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(descriptor)


def _create_alone(file: Path, flags: int) -> int:
    """Windows cannot lock a folder, so there the lock is that a file exists."""
    flags |= os.O_CREAT | os.O_RDWR
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return os.open(file, flags | os.O_EXCL)
        except (FileExistsError, PermissionError):  # The second while it is being deleted.
            time.sleep(0.01)
    return os.open(file, flags)
