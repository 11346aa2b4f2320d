"""The worker's main program: one JSON request a line in, one JSON reply a line out.

A job is the `run` function of a module in jobs/. The worker ends when its input closes.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import signal
import sys
import zlib
from typing import Any

#: SEM_FAILCRITICALERRORS and SEM_NOGPFAULTERRORBOX: a dialog would make a crash look like a hang.
_NO_ERROR_DIALOGS = 0x1 | 0x2


def summary(error: Exception) -> str:
    """Paddle's messages carry a C++ stack and source places, which say nothing to a user."""
    text = str(error).rpartition("Error Message Summary:")[2]
    text = re.sub(r"\(at \S+:\d+\)|-{5,}", "", text)
    return " ".join(text.split())[:600] or type(error).__name__


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        sys.path[:] = request["path"]  # It can be longer than Windows lets a command line be.
        os.chdir(request["folder"])
        job = importlib.import_module(f"p2o_ext.worker.jobs.{request['job']}")
        return {"result": job.run(**request["arguments"])}
    except ImportError as error:
        return {"broken": summary(error)}
    except Exception as error:
        return {"error": summary(error)}
    finally:
        os.chdir(sys.prefix)  # Windows deletes no folder in which a process stands.


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller, who then stops us.
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Paddle 2.6 exports a zlib of its own, and the system's crashes if it binds to that one.
    zlib.decompress(zlib.compress(b""))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The libraries print to both streams.
    for line in sys.stdin.buffer:
        print(json.dumps(_answer(json.loads(line))), file=replies, flush=True)
    os._exit(0)  # Skip Paddle's slow teardown.


if __name__ == "__main__":
    main()
