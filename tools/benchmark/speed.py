"""Time our export of whole models against the rivals'."""

from __future__ import annotations

import argparse
import importlib
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from functools import partial

from . import files
from .comparing import Results, compare, conditions, ratio
from .files import File
from .models import Model, add_models, chosen_models
from .report import Table, plot_ratios
from .running import apart, workers
from .timing import Ratio, Times

OURS, UNFUSED, PADDLE = "p2o_ext", "`fuse=False`", "Paddle"
RIVALS = {
    "unfused": UNFUSED,
    "unfused-slim": f"{UNFUSED}, onnxslim",
    "paddle2onnx": "paddle2onnx",
    "paddle2onnx-slim": "paddle2onnx, onnxslim",
    "paddle": PADDLE,
}
#: Against the best rival: for each model, and for their geometric mean.
BAR, MEAN_BAR = 1.03, 0.9
#: Against `fuse=False`, by the start of the model's name.
UNFUSED_BARS = {"ppocrv4_det": 0.72, "ppocrv4_rec": 0.77}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser)
    parser.add_argument("--opset", type=int, default=19)
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--prepare", action="store_true", help="only make the files")


def candidates(model: Model, args: argparse.Namespace) -> dict[str, File]:
    ours = partial(files.ours, model, opset=args.opset, target=args.runtime)
    makers = {
        "unfused": lambda: ours(fuse=False),
        "unfused-slim": lambda: files.slimmed(model, ours(fuse=False)),
        "paddle2onnx": lambda: files.paddle2onnx(model, args.opset),
        "paddle2onnx-slim": lambda: files.slimmed(model, files.paddle2onnx(model, args.opset)),
        "paddle": lambda: model.program,
    }
    return {OURS: ours()} | {RIVALS[rival]: makers[rival]() for rival in args.rivals}


def compare_apart(model: Model, given: dict[str, File], args: argparse.Namespace) -> Results:
    """With oneDNN, Paddle crashes on some models."""
    try:
        return apart(compare, model, given, args)
    except BrokenProcessPool:
        if PADDLE not in given:
            raise
        return apart(compare, model, given | {PADDLE: "crashes"}, args)


def measure(args: argparse.Namespace) -> Iterator[Table]:
    models = chosen_models(args)
    with workers(args.jobs) as pool:
        prepared = list(pool.map(partial(candidates, args=args), models))
    if args.prepare:
        return
    if "paddle" in args.rivals:
        importlib.import_module("paddle")  # Once, and not in each model's process.
    titles = [RIVALS[rival] for rival in args.rivals]
    header = ["Model", OURS, *titles, "p2o_ext against the best"]
    packages = {"paddle2onnx": "paddle2onnx", "slim": "onnxslim"}
    used = [package for word, package in packages.items() if word in str(args.rivals)]
    used += ["paddlepaddle"] * ("paddle" in args.rivals)
    table = Table(f"speed, {conditions(args)}", header, packages=[args.runtime, *used])
    has_goals = (args.runtime, args.threads) == ("onnxruntime", 1)
    to_best: dict[str, Ratio] = {}
    for model, given in zip(models, prepared, strict=True):
        results = compare_apart(model, given, args)
        ours, rivals = results.pop(OURS), results.values()
        ratios = [ratio(ours, rival) for rival in rivals if isinstance(rival, Times)]
        best = max(ratios, key=lambda x: getattr(x, "median", 0), default="no rival is right")
        cells = [ratio(rival, ours) for rival in rivals]
        shown = (f"{x.median:.2f}x" if isinstance(x, Ratio) else x for x in cells)
        table.rows.append([model.name, ours, *shown, best])
        print(*table.rows[-1], sep=" | ", file=sys.stderr)
        table.hold(model.name, best, BAR)
        if isinstance(best, Ratio):
            to_best[model.name] = best
        for start, bar in UNFUSED_BARS.items():
            if has_goals and model.name.startswith(start) and UNFUSED in results:
                table.hold(f"{model.name} against {UNFUSED}", ratio(ours, results[UNFUSED]), bar)
    if to_best:
        mean = statistics.geometric_mean(x.median for x in to_best.values())
        table.remarks.append(f"The geometric mean against the best rival is {mean:.2f}x.")
        table.hold("The geometric mean", mean, MEAN_BAR if has_goals else None)
    if has_goals:
        label = "Time of p2o_ext's file, divided by that of the best rival"
        table.plot = partial(plot_ratios, to_best, label)
    yield table
