"""Count the models that p2o_ext and paddle2onnx convert correctly, at several opsets."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from functools import partial

from . import files
from .comparing import verdicts
from .models import Model, add_models, chosen_models
from .report import Table
from .running import workers

_ROWS = {
    "right": "The file is right",
    "wrong": "The file gives wrong results",
    "fails": "The file does not load or run",
    "refused": "The model is refused",
    "aborts": "The converter aborts",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser)
    parser.add_argument("--opsets", type=int, nargs="+", default=[11, 19])


def judge(model: Model, args: argparse.Namespace) -> dict[str, str]:
    made = {f"p2o_ext, {x}": files.ours(model, opset=x) for x in args.opsets}
    made |= {f"paddle2onnx, {x}": files.paddle2onnx(model, x) for x in args.opsets}
    found = verdicts(model, made, args)
    print(model.name, found, file=sys.stderr)
    return found


def measure(args: argparse.Namespace) -> Iterator[Table]:
    models = chosen_models(args)
    with workers(args.jobs) as pool:
        found = list(pool.map(partial(judge, args=args), models))
    columns = list(found[0])
    header = [f"Of {len(models)} saved models", *columns]
    table = Table("opsets", header, packages=[args.runtime, "paddle2onnx"])
    for verdict, title in _ROWS.items():
        table.rows.append([title, *(sum(x[key] == verdict for x in found) for key in columns)])
    for model, own in zip(models, found, strict=True):
        for key in columns[: len(args.opsets)]:
            if own[key] != "right":
                table.hold(f"{model.name}, {key}", own[key], None)
    yield table
