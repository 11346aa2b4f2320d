"""The command line of stock paddle2onnx, for the tools that compare with it."""

import argparse
import os
from pathlib import Path

#: Its default optimiser runs pip for what it lacks, which must neither install nor be timed.
ENVIRONMENT = {**os.environ, "PIP_NO_INDEX": "1", "ORT_DISABLE_TELEMETRY": "1"}


def add_stock_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stock",
        default="paddle2onnx",
        help="the paddle2onnx command; its optimiser needs onnx_graphsurgeon installed beside it",
    )


def stock_flags(model: Path, file: Path, opset: int) -> list[str]:
    program = "model.json" if (model / "model.json").exists() else "model.pdmodel"
    names = ["--model_filename", program, "--params_filename", "model.pdiparams"]
    return [
        "--model_dir",
        str(model),
        *names,
        "--save_file",
        str(file),
        "--opset_version",
        str(opset),
    ]
