"""Time whole models with and without `fuse`, and print the tables of docs/performance.md.

    python -m tools.benchmark_zoo MODEL... [--rivals] [--low-opset 11] [--paddle]

A MODEL is a folder with a saved model, inputs.npz and expected.npz. Each file is judged before it
is timed. Exits with 1 if a result is wrong or a bar is missed.
"""

from __future__ import annotations

import argparse
import gc
import json
import logging
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxslim
import paddle2onnx
from tools.benchmark_graphs import measure
from tools.judging import add_checker_flag, judge

import p2o_ext

PLAIN, FUSED, AGAIN = "op by op", "fused", "op by op again"
RIVALS = ("op by op, slimmed", "stock, slimmed")
#: The most that the fused model's time may be, as a multiple of its time op by op.
BARS = {"ppocrv4_rec_trained": 0.82, "ppocrv4_det_trained": 0.92, "deformable_detr": 0.88}
#: At --low-opset, likewise.
LOW_OPSET_BARS = {"deformable_detr": 1.0, "rtdetr_l": 1.0}
SHORTEST_TURN = 0.04  # Seconds.

Row = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--opset", type=int, default=19)
    parser.add_argument("--rounds", type=int, default=10, help="turns of each file")
    parser.add_argument("--low-opset", type=int, help="time the fused model at this one too")
    parser.add_argument("--rivals", action="store_true", help="stock paddle2onnx, and onnxslim")
    parser.add_argument("--paddle", action="store_true", help="Paddle Inference with oneDNN")
    parser.add_argument("--openvino", action="store_true", help="both files in OpenVINO")
    add_checker_flag(parser)
    return parser.parse_args()


def apart(job: Callable[[], Any]) -> Any:
    """None if it fails: paddle2onnx and Paddle end their process on some models."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(job).result()
        except (Exception, SystemExit) as error:
            print(f"{job!r:.60}: {error!r:.200}", file=sys.stderr)
            return None


def program_of(model: Path) -> Path:
    return next(filter(Path.exists, (model / "model.json", model / "model.pdmodel")))


def export(model: Path, file: Path, opset: int, fuse: bool) -> float:
    """The seconds that it takes."""
    given = model / "options.json"
    options = json.loads(given.read_text()) if given.exists() else {}
    gc.collect()
    start = time.process_time()
    p2o_ext.export(model, opset, save_file=file, fuse=fuse, **options)
    return time.process_time() - start


def export_by_stock(model: Path, file: Path, opset: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    paths = map(str, (program_of(model), model / "model.pdiparams", file))
    paddle2onnx.export(*paths, opset_version=opset, auto_upgrade_opset=False, optimize_tool="None")


def slim(source: Path, file: Path) -> None:
    onnx.save(onnxslim.slim(onnx.load(source)), file)


def node_count(graph: onnx.GraphProto) -> int:
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return len(graph.node) + sum(map(node_count, inner))


def ratios(runs: dict[str, measure.Run], model: Path, rounds: int) -> Row:
    """The first one's milliseconds, and for the others the median of each round's ratio to it."""
    feed, times = dict(np.load(model / "inputs.npz")), np.empty((rounds + 1, len(runs)))
    repeats = 1
    for turn in range(rounds + 1):
        for column, run in enumerate(runs.values()):
            if repeats > 1:  # Or a small model would pay for what the last one left in the cache.
                run(feed)
            start = time.thread_time()
            for _ in range(repeats):
                run(feed)
            times[turn, column] = (time.thread_time() - start) / repeats
        if turn == 0:
            repeats = math.ceil(SHORTEST_TURN / times[0].min())
    warm = times[1:]
    found = dict(zip(runs, np.median(warm / warm[:, :1], 0).tolist(), strict=True))
    return found | {next(iter(runs)): f"{1000 * warm[:, 0].min():.3g} ms"}


def in_onnxruntime(files: dict[str, Path], model: Path, rounds: int) -> Row:
    twice = files | {AGAIN: files[PLAIN]}
    runs = {name: measure.open_onnxruntime(str(file), 1) for name, file in twice.items()}
    return ratios(runs, model, rounds)


def in_other_runtime(files: dict[str, Path], model: Path, rounds: int, runtime: str) -> Row:
    runs = {PLAIN: measure.open_onnxruntime(str(files[PLAIN]), 1)}
    if runtime == "Paddle":
        runs[runtime] = measure.open_paddle(str(program_of(model)), 1, onednn=True)
    else:
        runs |= {f"{runtime}, {x}": measure.open_openvino(str(files[x]), 1) for x in (PLAIN, FUSED)}
    return {name: ratio for name, ratio in ratios(runs, model, rounds).items() if name != PLAIN}


def measure_model(model: Path, folder: Path, args: argparse.Namespace) -> Row:
    opsets = {PLAIN: args.opset, FUSED: args.opset}
    opsets |= {f"opset {args.low_opset}": args.low_opset} if args.low_opset else {}
    files = {name: folder / f"{name}.onnx" for name in opsets}
    turns = [
        {name: export(model, files[name], opsets[name], name != PLAIN) for name in opsets}
        for _ in range(2)
    ]
    seconds = {name: min(turn[name] for turn in turns) for name in opsets}
    if args.rivals:
        stock = folder / "stock.onnx"
        apart(partial(export_by_stock, model, stock, args.opset))
        for name, source in zip(RIVALS, (files[PLAIN], stock), strict=True):
            if source.exists() and source.stat().st_size:
                files[name] = folder / f"{name}.onnx"
                apart(partial(slim, source, files[name]))
    row: Row = {"export": seconds[FUSED] / seconds[PLAIN]}
    for name, file in list(files.items()):
        opset = opsets.get(name, args.opset)
        if name != PLAIN and (verdict := judge(args.checker, file, model, opset)) != "correct":
            row[name] = verdict
            del files[name]
    counts = {name: node_count(onnx.load(file).graph) for name, file in files.items()}
    row["nodes"] = counts.get(FUSED)
    row["fewest nodes otherwise"] = min(counts[name] for name in (PLAIN, *RIVALS) if name in counts)
    row = in_onnxruntime(files, model, args.rounds) | row
    for runtime in ["Paddle"] * args.paddle + ["OpenVINO"] * args.openvino:
        row |= apart(partial(in_other_runtime, files, model, args.rounds, runtime)) or {}
    if isinstance(row[FUSED], float):
        others = (row[name] for name in RIVALS if isinstance(row.get(name), float))
        row["fused, to the best"] = row[FUSED] / min([1, *others])
    return row


def faults(model: Path, row: Row, low_opset: int | None) -> list[str]:
    bars = {FUSED: BARS.get(model.stem), f"opset {low_opset}": LOW_OPSET_BARS.get(model.stem)}
    return [
        f"{model.name}, {name}: {row[name]:.8}, where the bar is {bar or 'to be right'}"
        for name, bar in bars.items()
        if name in row and (isinstance(row[name], str) or (bar and row[name] > bar))
    ]


def main() -> int:
    args = parse_arguments()
    logging.getLogger("p2o_ext").setLevel(logging.ERROR)
    columns = [PLAIN, AGAIN, FUSED, *[f"opset {args.low_opset}"] * bool(args.low_opset)]
    columns += [*RIVALS, "fused, to the best"] * args.rivals + ["Paddle"] * args.paddle
    columns += [f"OpenVINO, {PLAIN}", f"OpenVINO, {FUSED}"] * args.openvino
    columns += ["nodes", "fewest nodes otherwise", "export"]
    print("| Model |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    gains, missed = [], []
    with tempfile.TemporaryDirectory() as scratch:
        export(args.models[0], Path(scratch, "warm-up.onnx"), args.opset, True)
    for model in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure_model(model, Path(scratch), args)
        cells = (row.get(column, "") for column in columns)
        texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
        print(f"| {model.name} |", " | ".join(texts), "|", flush=True)
        gains += [row["fused, to the best"]] if "fused, to the best" in row else []
        missed += faults(model, row, args.low_opset)
    print(f"\nGeometric mean, to the best of the others: {statistics.geometric_mean(gains):.2f}")
    print("\n".join(missed) or "Every result is correct, and every bar holds.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
