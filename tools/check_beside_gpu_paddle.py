"""Check that installing a wheel of p2o_ext leaves a user's paddlepaddle-gpu as it is.

    python tools/check_beside_gpu_paddle.py WHEEL

A tiny wheel of that name stands in for the real one, in a new environment. Needs uv.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_INFO = "paddlepaddle_gpu-3.3.1.dist-info"
_FILES = {
    "paddle/__init__.py": "IS_GPU_BUILD = True\n",
    f"{_INFO}/METADATA": "Metadata-Version: 2.1\nName: paddlepaddle-gpu\nVersion: 3.3.1\n",
    f"{_INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}
_IS_UNTOUCHED = """
from importlib import metadata
import paddle
assert paddle.IS_GPU_BUILD
assert not list(metadata.distributions(name="paddlepaddle"))
"""


def stand_in_wheel(folder: Path) -> Path:
    path = folder / "paddlepaddle_gpu-3.3.1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in _FILES.items():
            wheel.writestr(name, text)
        record = f"{_INFO}/RECORD"
        wheel.writestr(record, "".join(f"{name},,\n" for name in (*_FILES, record)))
    return path


def main(wheel: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        venv = Path(scratch, "venv")
        python, install = (
            venv / "bin" / "python",
            ["uv", "pip", "install", "--quiet", "--python", venv],
        )
        for command in (
            ["uv", "venv", "--quiet", "--python", sys.executable, venv],
            [*install, stand_in_wheel(Path(scratch))],
            [*install, f"{wheel}[paddle2onnx,view]"],
            [python, "-c", _IS_UNTOUCHED],
            [python, ROOT / ".github" / "check_wheel.py", ROOT / "tests" / "data"],
        ):
            subprocess.run(command, check=True, cwd=scratch)
    print("paddlepaddle-gpu is untouched.")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
