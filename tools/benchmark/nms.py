"""Measure NMS on one image whose 25,000 boxes are candidates in each of 80 classes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import files
from .models import Model, find
from .report import Table
from .running import apart, load, memory
from .timing import Times, take_turns

CASES = ("multiclass_nms", "multiclass_nms_in_pixels", "matrix_nms")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def timed(file: Path, model: Model, args: argparse.Namespace) -> Times:
    """The results are not checked here, as Paddle's matrix NMS needs gigabytes for each class."""
    run = partial(load(file, args.runtime, args.threads), model.feed)
    return take_turns({"": run}, args.budget, args.threads)[""]


def measure(args: argparse.Namespace) -> Iterator[Table]:
    table = Table("nms", ["Case", "Time", "Memory"], packages=[args.runtime])
    for name in CASES:
        model = Model(find(name))
        file = Path(apart(partial(files.ours, model, opset=11)))
        megabytes = memory(file, model.feed, arena=True)
        table.rows.append([name, apart(timed, file, model, args), f"{megabytes:.0f} MB"])
    yield table
