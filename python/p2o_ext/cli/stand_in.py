"""Run a command in which `paddle2onnx`, as a program and as a module, is p2o_ext.

Both lie in a temporary folder that leads PATH and PYTHONPATH, so nothing installed is touched.
"""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from p2o_ext.errors import ExportError
from p2o_ext.worker import STAND_IN_VARIABLE, STAND_IN_VERSION

#: PaddleX looks for the distribution, and paddle.onnx.export for the module.
_FILES = {
    f"paddle2onnx-{STAND_IN_VERSION}.dist-info/METADATA": (
        f"Metadata-Version: 2.1\nName: paddle2onnx\nVersion: {STAND_IN_VERSION}\n"
    ),
    "paddle2onnx/__init__.py": (
        f"from p2o_ext.paddle2onnx import *\n__version__ = {STAND_IN_VERSION!r}\n"
    ),
    "paddle2onnx/command.py": (
        "import sys\nimport p2o_ext.cli\n"
        "def main():\n    sys.exit(p2o_ext.cli.main(stands_in=True))\n"
        "if __name__ == '__main__':\n    main()\n"
    ),
}


def run(command: Sequence[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="p2o_ext-") as folder:
        for name, text in _FILES.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text, "utf-8")
        programs = _write_program(Path(folder, "bin"))
        environment = {**os.environ, STAND_IN_VARIABLE: folder}
        for name, first in (("PATH", str(programs)), ("PYTHONPATH", folder)):
            environment[name] = os.pathsep.join(filter(None, (first, os.environ.get(name))))
        if not (program := shutil.which(command[0], path=environment["PATH"])):
            raise ExportError(f"{command[0]} is not a program on the PATH.")
        return _call([program, *command[1:]], environment)


def _write_program(folder: Path) -> Path:
    folder.mkdir()
    if sys.platform == "win32":  # Only an .exe starts by its bare name. `main` looks at that name.
        shutil.copy(Path(sysconfig.get_path("scripts"), "p2o-ext.exe"), folder / "paddle2onnx.exe")
    else:
        program = folder / "paddle2onnx"
        python = shlex.quote(sys.executable)
        program.write_text(f'#!/bin/sh\nexec {python} -P -m paddle2onnx.command "$@"\n', "utf-8")
        program.chmod(0o755)
    return folder


def _call(command: Sequence[str], environment: dict[str, str]) -> int:
    """Ctrl-C is the command's to answer: it may be a shell or a notebook server."""
    with subprocess.Popen(command, env=environment) as child:
        handlers = {
            signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
        }
        try:
            status = child.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return status if status >= 0 else 128 - status
