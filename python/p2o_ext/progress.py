"""A progress bar that appears on a terminal once a step has taken a while, and never in a pipe."""

from __future__ import annotations

import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BEFORE_SHOWING = 0.5
_lock = threading.RLock()


@contextmanager
def progress(step: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function that adds to the work done."""
    if not getattr(sys.stderr, "isatty", bool)():
        yield lambda done: None
        return
    from tqdm import tqdm

    # tqdm's defaults would leave a thread, and a process for its lock, in the caller's program.
    bar_type = type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": _lock})
    style = {"unit_scale": unit == "B", "leave": False, "delay": _SECONDS_BEFORE_SHOWING}
    columns, rows = shutil.get_terminal_size()  # tqdm draws nothing on one that reports no size.
    with bar_type(desc=step, total=total, unit=unit, ncols=columns - 1, nrows=rows, **style) as bar:
        yield bar.update
