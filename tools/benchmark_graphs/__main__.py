"""Time the exported graphs against native kernels, and print the tables of docs/performance.md.

python -m tools.benchmark_graphs [--zoo ZOO] [--openvino PYTHON] [--mnn PYTHON] [--chart FILE]

Exits with 1 if a result is wrong or a bar is missed. Needs Linux.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from tools.benchmark_graphs import measure, report
from tools.benchmark_graphs.cases import REFERENCE, Case, Model, all_cases
from tools.stock import add_stock_flag

MEASURES = ("time", "threads", "memory")
OTHER_RUNTIMES = ("openvino", "mnn")
#: glibc otherwise keeps freed blocks, and a peak then depends on how they happen to lie.
RETURN_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "65536"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns, such as 'roi_align*'")
    parser.add_argument("--zoo", type=Path, help="a folder with dbpp, ppyolo and centernet")
    parser.add_argument("--runs", type=int, default=3, help="processes that time each case")
    parser.add_argument("--rounds", type=int, default=10, help="turns of each model in a process")
    parser.add_argument("--measure", nargs="*", choices=MEASURES, default=MEASURES)
    parser.add_argument("--threads", type=int, default=2, help="for --measure threads")
    for runtime in OTHER_RUNTIMES:
        parser.add_argument(f"--{runtime}", metavar="PYTHON", help=f"a Python that has {runtime}")
    parser.add_argument("--chart", type=Path, help="the picture to write")
    add_stock_flag(parser)
    args = parser.parse_args()
    if args.chart and "time" not in args.measure:
        parser.error("--chart needs --measure time")
    return args


def run_job(
    folder: Path, models: dict[str, Model], python: str = sys.executable, **settings: Any
) -> dict[str, dict[str, Any]]:
    """Runs measure.py in a process of its own."""
    results = folder / "results.json"
    job = {
        "feed": str(folder / "inputs.npz"),
        "expected": str(folder / "expected.npz"),
        "results": str(results),
        "models": {name: str(model.path) for name, model in models.items()},
        "unchecked": [name for name, model in models.items() if not model.checked],
        "without_onednn": [name for name, model in models.items() if not model.onednn],
        **{"measure": "time", "runtime": "onnxruntime", "threads": 1, "startups": 0, **settings},
    }
    command = [python, measure.__file__, json.dumps(job)]
    environment = os.environ | (RETURN_FREED_MEMORY if job["measure"] == "memory" else {})
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    if done.returncode:
        sys.exit(
            f"Measuring {', '.join(models)} failed:\n{done.stderr[-2000:].decode(errors='replace')}"
        )
    return dict(json.loads(results.read_text()))


def summarize(
    runs: list[dict[str, dict[str, Any]]], key: str, reference: str = REFERENCE
) -> report.Column:
    """Each ratio is taken within a run, and the figure is the median over the runs."""
    column: report.Column = {}
    for name in runs[0]:
        if any("wrong" in run[name] for run in runs):
            column[name] = report.WRONG
        elif any("wrong" in run[reference] for run in runs):
            column[name] = "no reference"
        else:
            ratios = [run[name][key] / run[reference][key] for run in runs]
            amount = statistics.median(run[name][key] for run in runs)
            column[name] = report.Figure(
                amount, statistics.median(ratios), min(ratios), max(ratios)
            )
    return column


def measure_case(case: Case, folder: Path, args: argparse.Namespace) -> report.Result:
    models = dict(case.build(folder))

    def timings(timed: dict[str, Model], **settings: Any) -> list[dict[str, dict[str, Any]]]:
        return [run_job(folder, timed, rounds=args.rounds, **settings) for _ in range(args.runs)]

    columns = {}
    if "time" in args.measure:
        runs = timings(models, startups=3 * case.is_whole_model)
        columns["ms"] = summarize(runs, "ms")
        if case.is_whole_model:
            columns["startup_ms"] = summarize(runs, "startup_ms")
    if "threads" in args.measure:
        columns["threads_ms"] = summarize(timings(models, threads=args.threads), "ms")
    if "memory" in args.measure:
        for key, arena in ("mib", False), ("arena_mib", True):
            alone = {}
            for name, model in models.items():
                alone |= run_job(folder, {name: model}, measure="memory", arena=arena)
            columns[key] = summarize([alone], "mib")
    for runtime in OTHER_RUNTIMES:
        if (python := getattr(args, runtime)) and case.kind == "deform_conv2d":
            portable = {name: m for name, m in models.items() if m.path.suffix == ".onnx"}
            if runtime == "mnn":
                del portable[REFERENCE]  # It has no DeformConv.
            runs = timings(portable, python=python, runtime=runtime)
            columns[runtime] = summarize(runs, "ms", reference="plain Conv")
    return report.Result(case, models, columns)


def main() -> int:
    args = parse_arguments()
    logging.getLogger("p2o_ext").setLevel(logging.ERROR)
    results = []
    for case in all_cases(args.zoo, args.stock):
        if any(fnmatch.fnmatch(f"{case.kind} {case.title}", pattern) for pattern in args.only):
            with tempfile.TemporaryDirectory() as folder:
                results.append(measure_case(case, Path(folder), args))
            print(report.table(results[-1], args.threads), flush=True)
    if not results:
        sys.exit("No case matches --only.")
    if args.chart:
        report.draw_chart(results, args.chart)
    faults = [fault for result in results for fault in result.faults()]
    print("\n".join(faults) or "Every result is correct, and every bar holds.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
