"""Judge an ONNX file against the results that are saved beside a model."""

from __future__ import annotations

import argparse
import runpy
import sys
from pathlib import Path

import p2o_ext


def add_checker_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--checker",
        type=runpy.run_path,
        metavar="CHECK.py",
        help="judges in place of p2o_ext.verify: check_file(file, model, opset) raises Mismatch",
    )


def judge(checker: dict | None, file: Path, model: Path, opset: int) -> str:
    """A file that is invalid or does not run is unusable, and not wrong."""
    try:
        if checker:
            checker["check_file"](file, model, opset)
            return "correct"
        result = p2o_ext.verify(model, file, model / "inputs.npz", expected=model / "expected.npz")
        return "correct" if result.ok else "wrong"
    except Exception as error:
        print(f"{model.name}, {file.stem}: {error!r:.300}", file=sys.stderr)
        return "wrong" if checker and isinstance(error, checker["Mismatch"]) else "unusable"
