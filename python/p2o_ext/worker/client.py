"""Start the worker, send it jobs, and survive its death."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

from p2o_ext.errors import ExportError
from p2o_ext.worker import STAND_IN_VARIABLE

TIMEOUT_VARIABLE = "P2O_EXT_WORKER_TIMEOUT"
_DEFAULT_TIMEOUT = 60.0
#: Signals by which the job itself ends the worker. Any other came from outside.
_CRASHES = frozenset("SIGABRT SIGSEGV SIGFPE SIGBUS SIGILL SIGTRAP".split())
#: On Windows, Ctrl-C is heard only between waits.
_LONGEST_WAIT = 0.1
_NOISE = re.compile(r"Start parsing|Use opset_|There are unsupported|WARNING: Logging|I\d{4} |-*$")
_SERVER = Path(__file__).with_name("server.py")


class JobFailed(Exception):
    """The job raised an exception or crashed the worker."""


class JobCrashed(JobFailed):
    """The worker has died of it."""


class _Killed(Exception):
    pass


class _Silent(Exception):
    pass


class _Process:
    def __init__(self) -> None:
        self._log: IO[bytes] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed in stop)
        self._child = subprocess.Popen(
            [sys.executable, "-P", str(_SERVER)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            # The native libraries log in UTF-8, whatever the locale is.
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            # On Windows: no window under pythonw, and no Ctrl-C that was meant for the caller.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._child.stdin
        assert self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout

    def ask(self, request: dict[str, Any], timeout: float) -> dict[str, Any]:
        self._log.seek(0)  # The worker shares this position.
        self._log.truncate()
        sent = json.dumps(request).encode() + b"\n"
        parts: list[bytes] = []
        # Only a thread can wait for a pipe with a time limit on every platform.
        exchange = threading.Thread(target=self._exchange, args=(sent, parts), daemon=True)
        deadline = time.monotonic() + timeout
        exchange.start()
        while exchange.is_alive():
            if time.monotonic() > deadline:
                raise _Silent
            exchange.join(_LONGEST_WAIT)
        if not (line := b"".join(parts)).endswith(b"\n"):
            raise self._death()
        reply: dict[str, Any] = json.loads(line)
        return reply

    def _exchange(self, request: bytes, parts: list[bytes]) -> None:
        with contextlib.suppress(OSError, ValueError):  # The worker has died, or was stopped.
            unsent = memoryview(request)
            while unsent:
                unsent = unsent[self._requests.write(unsent) :]
            while part := self._replies.read(1 << 16):
                parts.append(part)
                if part.endswith(b"\n"):
                    return

    def _death(self) -> Exception:
        status = self._child.wait()
        names = {-number.value: number.name for number in signal.Signals}
        # Windows has no such signals. A crash there ends with a status such as 0xc0000005.
        ending = names.get(status, f"exit status {hex(status) if status > 255 else status}")
        if status < 0 and ending not in _CRASHES:
            return _Killed()
        return JobCrashed(f"{self.complaint() or 'it crashed'} ({ending})")

    def complaint(self) -> str:
        """What the last job logged, without progress lines."""
        self._log.seek(0)
        text = self._log.read(1 << 16).decode(errors="replace")
        lines = (re.sub(r"^(\[[\w ]+\]\s*)+", "", line).strip() for line in text.splitlines())
        return " ".join(line for line in lines if not _NOISE.match(line))[:600]

    def stop(self) -> None:
        self._child.kill()
        self._child.wait()
        self.let_go()

    def let_go(self) -> None:
        for stream in (self._requests, self._replies, self._log):
            stream.close()


class Worker:
    """One worker process, started at the first job and shared by all threads."""

    def __init__(self, name: str = "Paddle") -> None:
        self._name, self._owner = name, os.getpid()
        self._lock = threading.Lock()
        self._process: _Process | None = None

    def run(self, job: str, *, patience: float = 1, **arguments: Any) -> Any:
        """`patience` multiplies the time limit, for jobs that run a whole model."""
        path = [str(entry) for entry in sys.path if entry != os.environ.get(STAND_IN_VARIABLE)]
        request = {"job": job, "arguments": arguments, "folder": _current_folder(), "path": path}
        timeout = patience * time_limit()
        self._forget_if_forked()
        with self._lock:
            # A worker that was killed, perhaps long ago while idle, gets one replacement.
            for _ in range(2):
                try:
                    reply = self._ask(request, timeout)
                except _Killed:
                    continue
                except _Silent:
                    raise ExportError(
                        f"The {self._name} worker process did not answer in {timeout:g} s and was "
                        f"stopped. Try again; on a slow machine, set {TIMEOUT_VARIABLE} to more "
                        "seconds."
                    ) from None
                if "broken" in reply:
                    raise ExportError(
                        f"The {self._name} worker process cannot load a package: "
                        f"{reply['broken']}. Reinstall it."
                    )
                if "error" in reply:
                    raise JobFailed(reply["error"])
                return reply["result"]
        raise ExportError(
            f"The {self._name} worker process was killed twice, perhaps for lack of memory. "
            "Try again."
        )

    def _ask(self, request: dict[str, Any], timeout: float) -> dict[str, Any]:
        try:
            self._process = self._process or _Process()
            return self._process.ask(request, timeout)
        except BaseException:
            self.stop()  # Its late reply would be taken for that of the next job.
            raise

    def stop(self) -> None:
        self._forget_if_forked()
        process, self._process = self._process, None
        if process:
            process.stop()

    def _forget_if_forked(self) -> None:
        """In a forked child, the process and the lock belong to the parent."""
        if self._owner == os.getpid():
            return
        if self._process:
            self._process.let_go()
        self._lock, self._process, self._owner = threading.Lock(), None, os.getpid()


def _current_folder() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return tempfile.gettempdir()


def time_limit() -> float:
    """In seconds."""
    text = os.environ.get(TIMEOUT_VARIABLE, str(_DEFAULT_TIMEOUT))
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= 1e5:
        raise ExportError(f"{TIMEOUT_VARIABLE} is {text!r}; set it to seconds, up to 100000.")
    return seconds


shared_worker = Worker()
atexit.register(shared_worker.stop)
