"""Time TensorRT for RTX as it builds files that are tuned for a CPU and for a GPU. Needs no GPU."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import files
from .models import Model, add_models, chosen_models
from .report import Table
from .running import apart, node_count
from .timing import Budget, Times, take_turns

#: The same ops are ruled out for both, so that only the tuning differs.
TUNINGS = {"CPU": {"without": ["DeformConv"]}, "GPU": {"target": "tensorrt_rtx"}}
BAR = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser, ["attention_5067_queries", "dbpp"])


def build(model: Model, budget: Budget) -> list[tuple[int, Times]]:
    import tensorrt_rtx_libs  # noqa: F401, I001 (it loads the libraries that the bindings need)
    import tensorrt_rtx_bindings as trt

    from p2o_ext.runtimes.tensorrt import engine_builder

    def once(file: Path) -> None:
        engine_builder(trt, file, has_gpu=False, is_rtx=True)(model.feed)

    export = partial(files.ours, model, opset=17, input_shapes=model.shapes)
    made = {name: Path(export(**options)) for name, options in TUNINGS.items()}
    once(made["GPU"])  # The builder's first use loads its kernels.
    times = take_turns({k: partial(once, file) for k, file in made.items()}, budget, warm_up=False)
    return [(node_count(made[name]), times[name]) for name in TUNINGS]


def measure(args: argparse.Namespace) -> Iterator[Table]:
    header = ["Model", "Tuned for a CPU", "Tuned for a GPU", "Ratio"]
    table = Table("engines", header, packages=["tensorrt-rtx-cu13-libs"])
    for model in chosen_models(args):
        (_, slow), (_, fast) = both = apart(build, model, args.budget)
        table.rows.append([model.name, *(f"{n:,} nodes, {time}" for n, time in both), fast / slow])
        table.hold(model.name, fast / slow, BAR)
    yield table
