"""Measure the time and memory of an export, beside the stock paddle2onnx command.

    python tools/benchmark_export.py [--model FOLDER ...] [--layers 12 40] [--ops 2000 20000]

Prints the tables of docs/paddle2onnx.md. Needs about 12 GB of memory and 8 GB of disk, and a POSIX
system.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import argparse
import contextlib
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import psutil

import p2o_ext
from stock import ENVIRONMENT, add_stock_flag, stock_flags

WIDTH = 4096
SAMPLE_SECONDS = 0.02
FLOOR = "import onnx, onnx_ir"
SMALL_MODELS = [
    Path(__file__).parents[1] / "tests" / "data" / f"paddle_{v}" for v in ("3.3", "2.6")
]


@dataclass
class Cost:
    seconds: float
    gigabytes: float
    verdict: str


def measure(command: list[str]) -> tuple[float, float]:
    """CPU time, which other work disturbs least, and the process tree's peak resident memory."""
    start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, env=ENVIRONMENT, **quiet) as root:
        while root.poll() is None:
            with contextlib.suppress(psutil.Error):
                tree = [root, *root.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in tree))
            time.sleep(SAMPLE_SECONDS)
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime, peak / 1e9


def print_start_up(command: list[str], rounds: int) -> None:
    """An export cannot take less than importing what it writes the file with."""
    with tempfile.TemporaryDirectory() as folder:
        files = {model: Path(folder, f"{model.name}.onnx") for model in SMALL_MODELS}
        commands = [[sys.executable, "-c", FLOOR]]
        commands += [[*command, *stock_flags(model, file, 19)] for model, file in files.items()]
        floor, *times = np.median([[measure(c)[0] for c in commands] for _ in range(rounds)], 0)
        print(f"| Small model | p2o_ext | Against `{FLOOR}`, {floor:.2f} s |\n|---|---|---|")
        for (model, file), seconds in zip(files.items(), times, strict=True):
            verdict = judge(file, model)
            print(f"| {model.name} | {seconds:.2f} s, {verdict} | {seconds / floor:.2f}x |")


def judge(file: Path, model: Path) -> str:
    if not file.exists() or not file.stat().st_size:
        return "empty file"
    feed, saved = model / "inputs.npz", model / "result.npy"
    if not saved.exists():
        return "correct" if p2o_ext.verify(model, file, feed).ok else "WRONG"
    [got], expected = (
        onnxruntime.InferenceSession(file).run(None, dict(np.load(feed))),
        np.load(saved),
    )
    return (
        "correct"
        if got.shape == expected.shape and np.allclose(got, expected, atol=1e-4)
        else "WRONG"
    )


def compare(model: Path, rounds: int, tools: dict[str, list[str]]) -> dict[str, Cost]:
    """The tools take turns. Each figure is the median of its rounds."""
    samples: dict[str, list[tuple[float, float]]] = {tool: [] for tool in tools}
    verdicts = {}
    for _ in range(rounds):
        for tool in tools:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "model.onnx")
                samples[tool].append(measure([*tools[tool], *stock_flags(model, file, 19)]))
                if tool not in verdicts:
                    verdicts[tool] = judge(file, model)
    return {
        tool: Cost(*map(statistics.median, zip(*samples[tool], strict=True)), verdicts[tool])
        for tool in tools
    }


def save(folder: Path, width: int, build: Callable[[Any, Any], Any]) -> Any:
    """Returns the input that is saved with the model."""
    import paddle

    paddle.seed(0)
    paddle.enable_static()
    x = paddle.static.data("x", [None, width])
    y, executor = build(paddle, x), paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(str(folder / "model"), [x], [y], executor)
    given = np.random.default_rng(0).standard_normal([2, width], "float32")
    np.savez(folder / "inputs.npz", x=given)
    return given


def save_linear_layers(folder: Path, count: int) -> None:
    def build(paddle: Any, x: Any) -> Any:
        for _ in range(count):
            x = paddle.nn.Linear(WIDTH, WIDTH)(x)
        return x

    save(folder, WIDTH, build)


def save_long_chain(folder: Path, ops: int) -> None:
    """With NumPy's result, as Paddle takes minutes to run so many ops."""

    def chain(library: Any, x: Any) -> Any:
        y = x
        for step in range(ops // 5):  # A scale and its constant count as two.
            y = library.tanh(library.sin(y) * (0.5 + step / ops) + x)
        return y

    np.save(folder / "result.npy", chain(np, save(folder, 8, chain)))


@contextlib.contextmanager
def saved(saver: Callable[[Path, int], None], size: int) -> Iterator[Path]:
    """Saves in a process of its own, whose memory is gone before anything is measured."""
    with tempfile.TemporaryDirectory() as folder:
        child = multiprocessing.get_context("spawn").Process(
            target=saver, args=(Path(folder), size)
        )
        child.start()
        child.join()
        yield Path(folder)


def print_row(name: str, costs: dict[str, Cost]) -> None:
    stock, ours = costs["stock"], costs["ours"]
    cells = [f"{c.seconds:.1f} s, {c.gigabytes:.2f} GB, {c.verdict}" for c in (stock, ours)]
    ratios = f"{ours.seconds / stock.seconds:.2f}x | {ours.gigabytes / stock.gigabytes:.2f}x"
    print(f"| {name} | {' | '.join(cells)} | {ratios} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", nargs="*", type=Path, default=[], help="each with an inputs.npz")
    parser.add_argument("--layers", nargs="*", type=int, default=[12, 40])
    parser.add_argument("--ops", nargs="*", type=int, default=[2000, 20000])
    parser.add_argument("--rounds", type=int, default=3)
    add_stock_flag(parser)
    args = parser.parse_args()
    ours = {"ours": [sys.executable, "-m", "p2o_ext"]}
    both = {"stock": [args.stock], **ours}

    print_start_up(ours["ours"], 3 * args.rounds)
    print("\n| Model | Stock | p2o_ext | Time | Memory |\n|---|---|---|---|---|")
    for model in args.model:
        print_row(model.name, compare(model, args.rounds, both))
    for count in args.layers:
        with saved(save_linear_layers, count) as model:
            size = (model / "model.pdiparams").stat().st_size / 1e9
            print_row(f"{count} Linear layers, {size:.1f} GB", compare(model, args.rounds, both))
    print("\n| Ops | p2o_ext |\n|---|---|")
    for ops in args.ops:
        with saved(save_long_chain, ops) as model:
            cost = compare(model, args.rounds, ours)["ours"]
        print(
            f"| {ops:,} | {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB, {cost.verdict} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
