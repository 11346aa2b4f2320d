"""Load the extension modules of Paddle and paddle2onnx.

`import paddle` takes seconds, and the extensions alone a fraction of one. Their place in the
packages is private, so the ordinary import is the fallback.
"""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
from pathlib import Path
from typing import Any


def _load(module: str) -> Any:
    package, *folders, name = module.split(".")
    try:
        found = importlib.util.find_spec(package)
        root = next(iter(found.submodule_search_locations or ()) if found else iter(()))
        file = next(
            Path(root, *folders).glob(f"{name}*{importlib.machinery.EXTENSION_SUFFIXES[-1]}")
        )
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec
        assert spec.loader
        extension = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(extension)
    except (ImportError, StopIteration):
        return importlib.import_module(module)
    return extension


@functools.cache
def paddle_core() -> Any:
    return _load("paddle.base.libpaddle")


@functools.cache
def paddle2onnx_core() -> Any:
    paddle_core()  # It links against Paddle's library without knowing where that is.
    return _load("paddle2onnx.paddle2onnx_cpp2py_export")
