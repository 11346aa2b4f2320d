"""Measure how long TensorRT for RTX takes to build GPU-tuned and CPU-tuned files. Needs no GPU.

    python -m tools.benchmark_engines [--model FOLDER]

It builds an attention over 5,067 queries. FOLDER adds a saved model, with an inputs.npz.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import paddle
import tensorrt_rtx
from tests import deformable_attention

import p2o_ext
from p2o_ext.runtimes.tensorrt import engine_builder

LEVELS = [(50, 76), (25, 38), (13, 19), (7, 10)]
#: The same ops are ruled out for both, so that only the tuning differs.
TUNINGS = {
    "CPU": {"without": ["DeformConv"]},
    "GPU": {"target": "tensorrt_rtx"},
}
BAR = 0.25


def save_attention(folder: Path) -> Path:
    queries = sum(height * width for height, width in LEVELS)
    operands = deformable_attention.random_operands(
        np.random.default_rng(0), LEVELS, queries=queries, heads=8, width=32, points=4, margin=0
    )
    feed = dict(zip(("value", "locations", "weights"), operands, strict=True))
    paddle.enable_static()
    value, *rest = inputs = [paddle.static.data(name, x.shape) for name, x in feed.items()]
    out = deformable_attention.marked(value, LEVELS, *rest)
    executor = paddle.static.Executor(paddle.CPUPlace())
    paddle.static.save_inference_model(str(folder / "model"), inputs, [out], executor)
    deformable_attention.call_custom_op(folder)
    np.savez(folder / "inputs.npz", **feed)
    return folder


def build(model: Path, file: Path, options: dict) -> tuple[int, float]:
    """The file's nodes, and the CPU seconds of parsing and building it."""
    feed = dict(np.load(model / "inputs.npz"))
    shapes = {name: array.shape for name, array in feed.items()}
    p2o_ext.export(model, 17, save_file=file, input_shapes=shapes, **options)
    start = time.process_time()
    engine_builder(tensorrt_rtx, file, has_gpu=False, is_rtx=True)(feed)
    seconds = time.process_time() - start
    return len(onnx.load(file).graph.node), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", type=Path, nargs="*", default=[])
    given = parser.parse_args()
    print(f"| Model | Nodes, CPU-tuned; GPU-tuned | Build, s | Ratio (bar {BAR}) |\n{'|---' * 4}|")
    with tempfile.TemporaryDirectory() as scratch:
        file, attention = Path(scratch, "model.onnx"), save_attention(Path(scratch, "attention"))
        build(attention, file, TUNINGS["GPU"])  # The builder's first use loads its kernels.
        for model in (attention, *given.model):
            (many, slow), (few, fast) = (build(model, file, each) for each in TUNINGS.values())
            figures = f"{many}; {few} | {slow:.1f}; {fast:.1f} | {fast / slow:.2f}"
            print(f"| {model.name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
