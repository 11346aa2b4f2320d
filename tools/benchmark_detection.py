"""Measure the detection ops in onnxruntime, on one thread.

    python tools/benchmark_detection.py share ZOO    # their share of whole detectors' time
    python tools/benchmark_detection.py memory       # NMS over 80 classes and 25,000 boxes

ZOO holds a folder for each detector, with the saved model, inputs.npz and expected.npz.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort

import p2o_ext

DETECTORS = ("ppyolo_r50vd_dcn.pir", "faster_rcnn_fpn_dcn.pir", "ppyoloe_plus_s.pir")
#: A column of the report -> what the names of its ONNX nodes contain.
GROUPS = {"NMS": "_nms", "proposals": "_proposals", "roi_align": "roi_align"}
RUNS = 5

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


def open_session(path: Path, profile: Path | None = None) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    return ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def require_same_scores(got: Any, expected: Any, what: str) -> None:
    """Rows of nearly equal scores may swap."""
    same = got.shape == expected.shape and np.allclose(
        np.sort(got[:, 1]), np.sort(expected[:, 1]), atol=2e-3
    )
    if not same:
        raise SystemExit(f"{what}: the detections are not Paddle's")


def covered(spans: list[tuple[int, int]]) -> int:
    """The length of a union of spans: a Loop's own span holds those of the nodes in its body."""
    total = reached = 0
    for begin, end in sorted(spans):
        total += max(end - max(begin, reached), 0)
        reached = max(reached, end)
    return total


def shares(events: list[dict[str, Any]]) -> dict[str, float]:
    """The median over the runs but the first of each group's share of a run."""
    spans = [(event["name"], event["ts"], event["ts"] + event["dur"]) for event in events]
    runs = [(begin, end) for name, begin, end in spans if name == "model_run"][1:]
    return {
        group: statistics.median(
            covered([(b, e) for name, b, e in spans if part in name and begin <= b < end])
            / (end - begin)
            for begin, end in runs
        )
        for group, part in GROUPS.items()
    }


def report_shares(zoo: Path, models: list[str], opsets: list[int], scratch: Path) -> None:
    print(f"| Model | Opset | ms | {' | '.join(GROUPS)} | Together |\n{'|---' * 7}|")
    for model in models:
        feed = dict(np.load(zoo / model / "inputs.npz"))
        expected = np.load(zoo / model / "expected.npz")["out0"]
        for opset in opsets:
            path = p2o_ext.export(zoo / model, opset, save_file=scratch / "model.onnx").path
            session = open_session(path, scratch / "profile")
            require_same_scores(session.run(None, feed)[0], expected, model)
            times = []
            for _ in range(RUNS):
                start = time.process_time()
                session.run(None, feed)
                times.append(1000 * (time.process_time() - start))
            found = shares(json.loads(Path(session.end_profiling()).read_text()))
            cells = " | ".join(f"{share:.1%}" for share in [*found.values(), sum(found.values())])
            print(f"| {model} | {opset} | {statistics.median(times):.0f} | {cells} |", flush=True)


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
    session = open_session(path)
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
    share = commands.add_parser("share")
    share.add_argument("zoo", type=Path)
    share.add_argument("--models", nargs="+", default=list(DETECTORS))
    share.add_argument("--opsets", nargs="+", type=int, default=[11, 19])
    memory = commands.add_parser("memory")
    memory.add_argument("--classes", type=int, default=80)
    memory.add_argument("--boxes", type=int, default=25_000)
    memory.add_argument("--check", action="store_true", help="compare with Paddle, which is slow")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.command == "share":
            report_shares(given.zoo, given.models, given.opsets, Path(scratch))
        else:
            report_memory(given.classes, given.boxes, given.check, Path(scratch))


if __name__ == "__main__":
    main()
