"""int8=True on trained models, against the float file and onnxruntime's quantize_static."""

from __future__ import annotations

import argparse
import logging
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import p2o_ext

from .int8_tasks import TASKS, Array, Task
from .report import Table
from .running import apart, load, profile
from .timing import take_turns

#: quantize_static's settings, all with QDQ and a scale for each channel. The default has int8
#: activations. "wide" is the 1x1 convolutions of 96 channels and more.
RIVALS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "uint8 activations": {"unsigned": "activation"},
    "uint8 activations, 7-bit weights": {"unsigned": "activation", "reduce_range": True},
    "uint8 activations and weights": {"unsigned": "activation weight"},
    "wide layers, 7-bit weights": {"unsigned": "activation", "reduce_range": True, "wide": True},
}
_OURS = "`int8=True`"
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_WIDE_CHANNELS = 96
_MOST_SECONDS, _MOST_BYTES = 300, 2e9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: {' '.join(TASKS)}")
    parser.add_argument("--no-rivals", action="store_true", help="leave quantize_static out")
    parser.add_argument("--seed", type=int, default=0, help="of the inputs")


def measure(args: argparse.Namespace) -> Iterator[Table]:
    if unknown := set(args.models) - set(TASKS):
        raise SystemExit(f"There is no model {min(unknown)}. Choose from {', '.join(TASKS)}.")
    header = ["Model", "File", "Agreement with float", "Size", "Time", "Integer layers"]
    table = Table(f"int8 in {args.runtime}", header, packages=[args.runtime])
    header = ["Model", "Samples", "Error", "CPU time", "Peak memory", "Same bytes twice"]
    costs = Table(f"int8 export for {args.runtime}", header)
    for name in args.models or TASKS:
        with tempfile.TemporaryDirectory() as scratch:
            files = _make_files(name, Path(scratch), args, costs)
            rows, missed = apart(_compare, name, files, args)
        table.rows += rows
        table.missed += missed
    yield from (table, costs)


def _make_files(name: str, folder: Path, args: argparse.Namespace, costs: Table) -> dict[str, Path]:
    task, model = TASKS[name], TASKS[name].folder()
    files = {"float32": folder / "float.onnx", _OURS: folder / "int8.onnx"}
    p2o_ext.export(model, save_file=files["float32"], target=args.runtime)
    error, seconds, memory = apart(_export, name, model, files[_OURS], args)
    apart(_export, name, model, again := folder / "again.onnx", args)
    repeats = again.read_bytes() == files[_OURS].read_bytes()
    figures = f"{error:.4f}", f"{seconds:.0f} s", f"{memory / 1e9:.2f} GB"
    costs.rows.append([name, task.calibrating, *figures, "yes" if repeats else "no"])
    costs.hold(f"{name}, CPU time against 5 minutes", seconds / _MOST_SECONDS, 1)
    costs.hold(f"{name}, memory against 2 GB", memory / _MOST_BYTES, 1)
    costs.missed += [] if repeats else [f"{name} gives other bytes the second time"]
    for i, rival in enumerate(() if args.no_rivals else RIVALS):
        path = folder / f"rival{i}.onnx"
        if apart(_quantize_static, name, files["float32"], path, rival, args.seed):
            files[f"`quantize_static`: {rival}"] = path
    return files


def _export(name: str, model: Path, path: Path, args: argparse.Namespace) -> tuple[float, ...]:
    samples, start = TASKS[name].feeds(TASKS[name].calibrating, args.seed), time.process_time()
    done = p2o_ext.export(model, save_file=path, target=args.runtime, int8=True, samples=samples)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return done.precision.error, time.process_time() - start, memory


def _quantize_static(name: str, source: Path, path: Path, rival: str, seed: int) -> bool:
    """Returns whether the setting applies to this model."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = TASKS[name].feeds(TASKS[name].calibrating, seed)

        def get_next(self) -> Any:
            return next(self.feeds, None)

    settings = dict(RIVALS[rival])
    for kind in settings.pop("unsigned", "").split():
        settings[f"{kind}_type"] = quantization.QuantType.QUInt8
    if settings.pop("wide", False):
        settings["nodes_to_quantize"] = _wide_layers(source)
        if len(settings["nodes_to_quantize"]) < len(_layers(source)) / 5:
            return False  # Most of the model would stay float.
    logging.disable(logging.WARNING)
    quantization.quantize_static(source, path, Reader(), per_channel=True, **settings)
    return True


def _layers(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each one's weight."""
    graph = onnx.load(path).graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    nodes = (x for x in graph.node if x.op_type in _LAYERS)
    return {node.name: shapes[node.input[1]] for node in nodes if node.input[1] in shapes}


def _wide_layers(path: Path) -> list[str]:
    return [
        name
        for name, shape in _layers(path).items()
        if min(shape[:2]) >= _WIDE_CHANNELS and shape[2:] in ((), (1, 1))
    ]


def _compare(
    name: str, files: dict[str, Path], args: argparse.Namespace
) -> tuple[list[list[object]], list[str]]:
    task, runs = (
        TASKS[name],
        {x: load(path, args.runtime, args.threads) for x, path in files.items()},
    )
    agreements = _agreements(task, runs, args.seed + 1)
    feed = next(task.feeds(1, args.seed + 1))
    times = take_turns(
        {x: partial(run, feed) for x, run in runs.items()}, args.budget, args.threads
    )
    sizes = {x: path.stat().st_size / files["float32"].stat().st_size for x, path in files.items()}
    layers = sum(x.op_type in _LAYERS for x in onnx.load(files["float32"]).graph.node)
    megabytes = files["float32"].stat().st_size / 1e6
    rows: list[list[object]] = [
        [name, "float32", task.measure, f"{megabytes:.1f} MB", times["float32"], ""]
    ]
    for kind in list(files)[1:]:
        count = f"{_integer_layers(files[kind], feed, args.runtime)} of {layers}"
        figures = f"{agreements[kind]:.4f}", f"{sizes[kind]:.2f}x", times[kind] / times["float32"]
        rows.append(["", kind, *figures, count])

    bars = Table("", [])
    bars.hold(f"{name}, size", sizes[_OURS], task.largest_size)
    bars.hold(f"{name}, time", times[_OURS] / times["float32"], 1)
    if agreements[_OURS] < task.least_agreement:
        bars.missed.append(f"{name}, agreement: the bar is {task.least_agreement}")
    rivals = list(files)[2:]
    if better := [kind for kind in rivals if agreements[kind] >= agreements[_OURS]]:
        bars.missed.append(f"{name}, agreement: no better than {better[0]}")
    return rows, bars.missed


def _agreements(task: Task, runs: dict[str, Any], seed: int) -> dict[str, float]:
    found: dict[str, list[float]] = {kind: [] for kind in runs}
    for feed in task.feeds(task.judging, seed):
        outputs: dict[str, Array] = {kind: run(feed)[0] for kind, run in runs.items()}
        for kind, output in outputs.items():
            found[kind].append(task.agreement(outputs["float32"], output))
    return {kind: float(np.mean(values)) for kind, values in found.items()}


def _integer_layers(path: Path, feed: Any, runtime: str) -> int:
    """In the runtime's optimised graph."""
    if runtime == "onnxruntime":
        kernels = Counter(op_type for _, op_type, _ in profile(path, feed, rounds=1))
        return sum(
            kernels[x] for x in "MatMulIntegerToFloat QGemm QLinearConv QLinearMatMul".split()
        )
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    facts = (node.get_rt_info() for node in compiled.get_runtime_model().get_ops())
    kinds = ("Convolution", "Deconvolution", "FullyConnected")
    layers = (x for x in facts if x["layerType"].astype(str) in kinds)
    return sum(x["runtimePrecision"].astype(str) in ("i8", "u8") for x in layers)
