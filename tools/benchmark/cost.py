"""Measure the time and memory of the export command, beside paddle2onnx's."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .comparing import verdicts
from .files import paddle2onnx_command
from .models import Model, add_models, chosen_models, find
from .report import Table
from .running import apart
from .timing import Times, take_turns

#: The most that the time may grow with ten times the ops.
GROWTH_BAR = 11
#: A command inherits the peak memory of the process that starts it, so a small one does that.
_LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser, ["centernet", "linear_layers"])
    parser.add_argument("--no-growth", dest="growth", action="store_false", help="skip the chains")


def our_command(model: Model, file: Path) -> list[str]:
    return [sys.executable, "-m", "p2o_ext", "export", str(model.program), f"--save-file={file}"]


def costs(
    jobs: dict[str, tuple[Model, bool]], args: argparse.Namespace
) -> dict[str, tuple[Times, float] | str]:
    """Each job is a model, and whether we export it. Returns times and peak gigabytes."""
    peaks = dict.fromkeys(jobs, 0.0)
    with tempfile.TemporaryDirectory() as folder:

        def export(title: str) -> None:
            (model, is_ours), file = jobs[title], Path(folder, f"{title}.onnx")
            command = our_command(model, file) if is_ours else paddle2onnx_command(model, file, 19)
            kibibytes = subprocess.check_output([sys.executable, "-S", "-c", _LAUNCHER, *command])
            peaks[title] = max(peaks[title], int(kibibytes) * 1.024e-6)

        times = take_turns({x: partial(export, x) for x in jobs}, args.budget, warm_up=False)
        results: dict[str, tuple[Times, float] | str] = {}
        for title, (model, _) in jobs.items():
            file = Path(folder, f"{title}.onnx")
            made = file if file.exists() and file.stat().st_size else "aborts"
            [verdict] = apart(verdicts, model, {title: made}, args).values()
            results[title] = (times[title], peaks[title]) if verdict == "right" else verdict
    return results


def shown(cost: tuple[Times, float] | str) -> str:
    return cost if isinstance(cost, str) else f"{cost[0]}, {cost[1]:.2f} GB"


def add_row(table: Table, name: str, results: dict, bar: float | None) -> None:
    """The ratios are those of the second result to the first."""
    base, ours = results.values()
    if isinstance(ours, str) or isinstance(base, str):
        ratios = ["", ""]
    else:
        ratios = [ours[0] / base[0], f"{ours[1] / base[1]:.2f}x"]
    table.rows.append([name, shown(base), shown(ours), *ratios])
    if isinstance(ours, str) or ratios[0]:
        table.hold(name, ratios[0] or ours, bar)


def measure(args: argparse.Namespace) -> Iterator[Table]:
    header = ["Model", "paddle2onnx", "p2o_ext", "Time", "Memory"]
    table = Table("cost", header, packages=["onnx", "paddle2onnx"])
    for model in chosen_models(args):
        size = sum(file.stat().st_size for file in model.folder.glob("*.pdiparams")) / 1e6
        results = costs({"paddle2onnx": (model, False), "p2o_ext": (model, True)}, args)
        add_row(table, f"{model.name}, {size:,.0f} MB", results, 1)
    yield table
    if args.growth:
        header = ["Model", "2,000 ops", "20,000 ops", "Time", "Memory"]
        table = Table("cost, growth", header, packages=["onnx"])
        jobs = {name: (Model(find(name)), True) for name in ("chain_2000", "chain_20000")}
        add_row(table, "A chain of element-wise ops", costs(jobs, args), GROWTH_BAR)
        yield table
