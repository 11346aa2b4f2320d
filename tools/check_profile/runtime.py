"""A runtime in a process of its own, which is replaced when it crashes or hangs."""

import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import p2o_ext

ADAPTERS = Path(p2o_ext.__file__).parent / "runtimes"
#: With glibc, a runtime that reads what it never wrote is then wrong every time.
_SPOIL_NEW_MEMORY = {"MALLOC_PERTURB_": "190"}


class RuntimeProcess:
    def __init__(self, python: str, runtime: str, seconds: float) -> None:
        serve = Path(__file__).with_name("serve.py")
        self._command = [python, "-P", str(serve), str(ADAPTERS / f"{runtime}.py")]
        self._seconds, self._child = seconds, None
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (lasts as long as the tool)

    def run(self, job: dict) -> str | None:
        """Why the job failed, if it did."""
        self._log.seek(0)
        self._log.truncate()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._child = self._child or subprocess.Popen(
            self._command, env=os.environ | _SPOIL_NEW_MEMORY, text=True, **pipes
        )
        watchdog = threading.Timer(self._seconds, self._child.kill)
        watchdog.start()
        try:
            print(json.dumps(job), file=self._child.stdin, flush=True)
            reply = self._child.stdout.readline()
        finally:
            watchdog.cancel()
        failure = json.loads(reply) if reply else f"crashed or hung (status {self._child.wait()})"
        if not reply:
            self._child = None
        if failure is None:
            return None
        self._log.seek(0)
        logged = self._log.read().decode(errors="replace")
        return f"{' '.join(failure.split())[-300:]} | {' '.join(logged.split())[-200:]}"

    def stop(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()
