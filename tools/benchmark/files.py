"""Our ONNX files and the rivals'. Each is made once, and kept until its source changes."""

from __future__ import annotations

import functools
import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx

import p2o_ext

from .models import FOLDER, Model

CACHE = FOLDER / "onnx"

#: A file, or a word that says why there is none.
File = Path | str


def ours(model: Model, **options: Any) -> File:
    def make(file: Path) -> None:
        p2o_ext.export(model.program, save_file=file, **model.options | options)

    source = _model_digest(model), _product_digest(), model.options
    return _cached(model, ("ours", sorted(options.items())), source, make, "refused")


def paddle2onnx(model: Model, opset: int) -> File:
    def make(file: Path) -> None:
        subprocess.run(paddle2onnx_command(model, file, opset), capture_output=True, check=True)

    source = _model_digest(model), version("paddle2onnx")
    return _cached(model, ("paddle2onnx", opset), source, make, "aborts")


def slimmed(model: Model, given: File) -> File:
    if isinstance(given, str):
        return given

    def make(file: Path) -> None:
        import onnxslim

        onnx.save(onnxslim.slim(onnx.load(given)), file)

    source = _digest([given]), version("onnxslim")
    return _cached(model, ("onnxslim", given.parent.parent.name), source, make, "aborts")


def paddle2onnx_command(model: Model, file: Path, opset: int) -> list[str]:
    """It may not raise the opset, nor start its own optimiser, which installs packages."""
    flags = {
        "model_dir": model.folder,
        "model_filename": model.program.name,
        "params_filename": f"{model.program.stem}.pdiparams",
        "save_file": file,
        "opset_version": opset,
        "enable_auto_update_opset": False,
        "optimize_tool": None,
    }
    command = Path(sys.executable).with_name("paddle2onnx")
    return [str(command), *(f"--{flag}={value}" for flag, value in flags.items())]


def _cached(
    model: Model, recipe: object, source: object, make: Callable[[Path], None], failure: str
) -> File:
    """Each recipe keeps one result. A failure is kept too, as a folder without a model."""
    versions = CACHE / f"{model.name}-{_short(model.folder)}" / _short(recipe)
    file = versions / _short(source) / "model.onnx"
    if not file.parent.exists():
        shutil.rmtree(versions, ignore_errors=True)
        versions.mkdir(parents=True)
        draft = Path(tempfile.mkdtemp(dir=versions))
        try:
            make(draft / file.name)
        except (ImportError, OSError):  # These are faults of the machine, and not of the converter.
            raise
        except Exception as error:
            print(f"{model.name}, {recipe}: {error!s:.200}", file=sys.stderr)
            (draft / file.name).unlink(missing_ok=True)
        draft.rename(file.parent)
    return file if file.exists() and file.stat().st_size else failure


def _short(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:12]


def _digest(files: Iterable[Path]) -> list[str]:
    digests = []
    for file in sorted(files):
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests


@functools.cache
def _model_digest(model: Model) -> list[str]:
    return _digest({model.program, *model.folder.glob("*.pdiparams")})


@functools.cache
def _product_digest() -> list[str]:
    files = Path(p2o_ext.__file__).parent.rglob("*")
    return _digest(file for file in files if file.suffix in (".py", ".toml", ".so"))
