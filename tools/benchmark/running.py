"""Load a file in a runtime, and see what it costs there besides time."""

from __future__ import annotations

import ctypes
import importlib
import json
import multiprocessing
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx

from p2o_ext.runtimes.onnxruntime import Run, open_session

RUNTIMES = ("onnxruntime", "openvino")
_MMAP_THRESHOLD = -3
_CPU = ["CPUExecutionProvider"]

Feed = dict[str, Any]
T = TypeVar("T")


def loader(file: Path, runtime: str = "onnxruntime", threads: int = 1) -> Callable[[], Run]:
    """Calling it starts a session, and does nothing else."""
    graph = onnx.load(file, load_external_data=False).graph
    inputs, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
    adapter = importlib.import_module(f"p2o_ext.runtimes.{runtime}")
    return lambda: adapter.load(file, inputs, outputs, threads=threads)


def load(file: Path, runtime: str = "onnxruntime", threads: int = 1) -> Run:
    return loader(file, runtime, threads)()


def load_paddle(program: Path, threads: int = 1, optimized: bool = True) -> Run:
    """Paddle's predictor, with oneDNN and its own passes if `optimized`."""
    from paddle import inference

    weights = program.with_suffix(".pdiparams")
    config = inference.Config(str(program), str(weights) if weights.exists() else "")
    config.disable_glog_info()
    config.switch_ir_optim(optimized)
    (config.enable_mkldnn if optimized else config.disable_mkldnn)()
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)

    def run(feed: Feed) -> list[Any]:
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(feed[name])
        predictor.run()
        return [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]

    return run


def workers(count: int) -> ProcessPoolExecutor:
    """They are forked, so they share this process's imports. It must not have run a model."""
    # The runtimes print, and the standard output is for the tables.
    return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), os.dup2, (2, 1))


def apart(job: Callable[..., T], *arguments: Any) -> T:
    """Runs a job in a process of its own. If that crashes, raises BrokenProcessPool."""
    with workers(1) as pool:
        return pool.submit(job, *arguments).result()


def node_count(file: Path) -> int:
    def count(graph: onnx.GraphProto) -> int:
        inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
        return len(graph.node) + sum(map(count, inner))

    return count(onnx.load(file, load_external_data=False).graph)


def memory(file: Path, feed: Feed, arena: bool) -> float:
    """The megabytes by which loading a file in onnxruntime and running it raise the peak."""
    return apart(_memory, file, feed, arena)


def _memory(file: Path, feed: Feed, arena: bool) -> float:
    def megabytes(field: str) -> float:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) * 1.024e-3

    importlib.import_module("onnxruntime")
    # Or the figure would depend on what glibc has kept of the parent's freed memory.
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_MMAP_THRESHOLD, 1 << 17)
    glibc.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS:")
    settings = {"enable_cpu_mem_arena": arena, "enable_mem_pattern": arena}
    session = open_session(file, _CPU, intra_op_num_threads=1, **settings)
    for _ in range(2):  # The second run is the first to use the memory pattern.
        session.run(None, feed)
    return megabytes("VmHWM:") - before


def profile(
    file: Path, feed: Feed, threads: int = 1, rounds: int = 5
) -> list[tuple[str, str, float]]:
    """The name, the op type and the milliseconds of each node of onnxruntime's optimised graph.

    The time of a Loop or If includes that of its body, whose nodes are not listed.
    """
    with tempfile.TemporaryDirectory() as folder:
        settings = {"enable_profiling": True, "profile_file_prefix": f"{folder}/profile"}
        session = open_session(file, _CPU, intra_op_num_threads=threads, **settings)
        for _ in range(rounds + 1):
            session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())
    kernels = (event for event in events if event["name"].endswith("_kernel_time"))
    microseconds, end = defaultdict(list), 0
    for event in sorted(kernels, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= end:
            name, op = event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]
            microseconds[name, op].append(event["dur"])
            end = event["ts"] + event["dur"] * (op in ("If", "Loop", "Scan"))
    return [(*node, float(np.median(x[-rounds:])) / 1000) for node, x in microseconds.items()]
