"""Measure the detection ops in onnxruntime, on one thread.

    python tools/benchmark_detection.py share MODEL...    # their share of a detector's time
    python tools/benchmark_detection.py static MODEL...   # static shapes against the usual export
    python tools/benchmark_detection.py memory            # NMS over 80 classes and 25,000 boxes

A MODEL is a folder with a saved detector, inputs.npz and expected.npz.
"""

from __future__ import annotations

import argparse
import copy
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime as ort

import p2o_ext

#: A column of the report -> what the names of its ONNX nodes contain.
GROUPS = {"NMS": "_nms", "proposals": "_proposals", "roi_align": "roi_align"}
EXPORTS: dict[str, dict[str, Any]] = {
    "opset 11": {"opset": 11},
    "opset 19": {"opset": 19, "target": "onnxruntime"},
}
RUNS = 7

#: Each op's attributes, in the order of its signature. Every box is a candidate in every class.
_CANDIDATES = {"score_threshold": 0.0, "nms_top_k": -1, "keep_top_k": 100}
ATTRIBUTES: dict[str, dict[str, Any]] = {
    "multiclass_nms3": _CANDIDATES
    | {"nms_threshold": 0.5, "normalized": True, "nms_eta": 1.0, "background_label": -1},
    "matrix_nms": _CANDIDATES
    | {"post_threshold": 0.0, "use_gaussian": False, "gaussian_sigma": 2.0}
    | {"background_label": -1, "normalized": False},
}
#: The op, the attributes that differ, and how many of the classes have candidates (None: all).
#: Without keep_top_k the time is quadratic, in Paddle too, so fewer classes are filled.
MEMORY_CASES: list[tuple[str, dict[str, Any], int | None]] = [
    ("multiclass_nms3", {}, None),
    ("multiclass_nms3", {"normalized": False}, None),
    ("matrix_nms", {}, None),
    ("multiclass_nms3", {"keep_top_k": -1}, 2),
    ("multiclass_nms3", {"keep_top_k": -1, "normalized": False}, 2),
    ("matrix_nms", {"keep_top_k": -1}, 2),
]


def open_session(model: onnx.ModelProto) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def require_same_scores(got: Any, expected: Any, what: str) -> None:
    """Rows of nearly equal scores may swap."""
    same = got.shape == expected.shape and np.allclose(
        np.sort(got[:, 1]), np.sort(expected[:, 1]), atol=2e-3
    )
    if not same:
        raise SystemExit(f"{what}: the detections are not Paddle's")


def names_read(node: onnx.NodeProto) -> set[str]:
    inner = (inner for attribute in node.attribute for inner in attribute.g.node)
    return set(node.input).union(*map(names_read, inner))


def part_of(model: onnx.ModelProto, feed: dict[str, Any], mark: str) -> Callable[[], object]:
    """Runs only the nodes whose names hold `mark`, on the values that they get in the model.

    onnxruntime's profiler would add its own time to each node of a loop.
    """
    graph = model.graph
    nodes = [node for node in graph.node if mark in node.name]
    if not nodes:
        return lambda: None
    others = [node for node in graph.node if mark not in node.name]
    read = set().union(*map(names_read, nodes))
    needed = {output.name for output in graph.output}.union(*map(names_read, others))
    given = sorted(read & {*feed, *(name for node in others for name in node.output)})

    whole = copy.deepcopy(model)
    del whole.graph.output[:]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in given)
    values = dict(zip(given, open_session(whole).run(None, feed), strict=True))

    dtype = onnx.helper.np_dtype_to_tensor_dtype
    part = onnx.helper.make_graph(
        nodes,
        mark,
        [onnx.helper.make_tensor_value_info(k, dtype(x.dtype), x.shape) for k, x in values.items()],
        [onnx.ValueInfoProto(name=name) for n in nodes for name in n.output if name in needed],
        [tensor for tensor in graph.initializer if tensor.name in read],
    )
    versions = {"opset_imports": model.opset_import, "ir_version": model.ir_version}
    return partial(open_session(onnx.helper.make_model(part, **versions)).run, None, values)


def cpu_milliseconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return 1000 * (time.process_time() - start)


def report_shares(models: list[Path], scratch: Path) -> None:
    print(f"| Model | Export | ms | {' | '.join(GROUPS)} | Together |\n{'|---' * 7}|")
    for folder in models:
        feed = dict(np.load(folder / "inputs.npz"))
        expected = np.load(folder / "expected.npz")["out0"]
        for title, options in EXPORTS.items():
            result = p2o_ext.export(folder, save_file=scratch / "model.onnx", **options)
            model = onnx.load(result.path)
            whole = partial(open_session(model).run, None, feed)
            require_same_scores(whole()[0], expected, folder.name)
            runs = [whole, *(part_of(model, feed, mark) for mark in GROUPS.values())]
            total, *parts = np.min([list(map(cpu_milliseconds, runs)) for _ in range(RUNS)], axis=0)
            cells = " | ".join(f"{part / total:.0%}" for part in [*parts, sum(parts)])
            print(f"| {folder.name} | {title} | {total:.0f} | {cells} |", flush=True)


def report_static(models: list[Path], scratch: Path) -> None:
    print(f"| Model | Ordinary, ms | Static, ms | Ratio |\n{'|---' * 4}|")
    for folder in models:
        feed, runs = dict(np.load(folder / "inputs.npz")), []
        expected = np.load(folder / "expected.npz")["out0"]
        fixed = {"input_shapes": {key: array.shape for key, array in feed.items()}}
        for is_static in (False, True):
            file = scratch / "model.onnx"
            p2o_ext.export(folder, 17, save_file=file, static_shapes=is_static, **fixed)
            runs.append(partial(open_session(onnx.load(file)).run, None, feed))
            require_same_scores(runs[-1]()[0][: len(expected)], expected, folder.name)
        ordinary, static = np.min([list(map(cpu_milliseconds, runs)) for _ in range(RUNS)], axis=0)
        print(
            f"| {folder.name} | {ordinary:.0f} | {static:.0f} | {static / ordinary:.2f} |",
            flush=True,
        )


def crowded_scene(classes: int, boxes: int, filled: int | None) -> dict[str, Any]:
    """Boxes of 20 to 300 pixels in a 640x640 image. No two scores are equal."""
    rng = np.random.default_rng(0)
    centres, sizes = rng.uniform(0, 640, (1, boxes, 2)), rng.uniform(20, 300, (1, boxes, 2))
    scores = (rng.permutation(classes * boxes) + 1).reshape(1, classes, boxes) / (classes * boxes)
    scores[:, filled or classes :] = 0
    corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)
    return {"bboxes": corners.astype("float32"), "scores": scores.astype("float32")}


def save_op(op: str, attributes: dict[str, Any], feed: dict[str, Any], prefix: Path) -> Any:
    """Returns a function that runs the op in Paddle."""
    import paddle  # Here, so that the process that is measured does not load it.

    paddle.enable_static()
    program, executor = paddle.static.Program(), paddle.static.Executor(paddle.CPUPlace())
    with paddle.static.program_guard(program):
        inputs = [paddle.static.data(name, array.shape) for name, array in feed.items()]
        no_rois_num = [None] if op == "multiclass_nms3" else []
        rows = getattr(paddle._C_ops, op)(*inputs, *no_rois_num, *attributes.values())[0]
        paddle.static.save_inference_model(str(prefix), inputs, [rows], executor, program=program)
    return lambda: executor.run(program, feed, [rows])[0]


def run_alone(path: Path, feed: dict[str, Any]) -> tuple[Any, float, float]:
    """The rows, the seconds of the second run, and this process's peak resident megabytes."""
    session = open_session(onnx.load(path))
    session.run(None, feed)
    start = time.process_time()
    [rows] = session.run(None, feed)
    seconds = time.process_time() - start
    # getrusage would include the peak of the process that started this one.
    kibibytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return rows, seconds, int(kibibytes) * 1024 / 1e6


def report_memory(classes: int, boxes: int, check: bool, scratch: Path) -> None:
    print(f"| Op | Attributes | Classes with candidates | Rows | s | Peak MB |\n{'|---' * 6}|")
    for op, changed, filled in MEMORY_CASES:
        feed = crowded_scene(classes, boxes, filled)
        run_paddle = save_op(op, ATTRIBUTES[op] | changed, feed, scratch / "model")
        path = p2o_ext.export(scratch / "model", 11).path
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rows, seconds, peak = fresh.submit(run_alone, path, feed).result()
        if check:
            require_same_scores(rows, run_paddle(), op)
        shown = ", ".join(f"{name}={value}" for name, value in changed.items())
        figures = f"{filled or classes} | {len(rows)} | {seconds:.2f} | {peak:.0f}"
        print(f"| {op} | {shown} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    reports = {"share": report_shares, "static": report_static}
    for command in map(commands.add_parser, reports):
        command.add_argument("models", type=Path, nargs="+")
    memory = commands.add_parser("memory")
    memory.add_argument("--classes", type=int, default=80)
    memory.add_argument("--boxes", type=int, default=25_000)
    memory.add_argument("--check", action="store_true", help="compare with Paddle: use few boxes")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.command in reports:
            reports[given.command](given.models, Path(scratch))
        else:
            report_memory(given.classes, given.boxes, given.check, Path(scratch))


if __name__ == "__main__":
    main()
