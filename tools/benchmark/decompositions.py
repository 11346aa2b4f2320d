"""Time the decompositions of sampling ops against the native ops."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from . import files
from .comparing import compare, conditions, ratio
from .files import File
from .models import Model, find
from .report import Table
from .running import apart, memory, workers

Keywords = dict[str, Any]


@dataclass(frozen=True)
class Case:
    #: The most that the time may be, as a multiple of the native op's: on one thread and on more.
    bars: tuple[float | None, float | None]
    #: Likewise for the memory, without onnxruntime's arena.
    memory_bar: float | None
    #: The export that has the native op.
    native: Keywords = field(default_factory=lambda: {"opset": 19})


_PER_LEVEL = {"opset": 16, "fuse": False}
CASES = {
    "deform_conv2d_512x19": Case((1.25, 1.25), 1.25),
    "deform_conv2d_256x40": Case((1.25, 1.25), 1.25),
    "deform_conv2d_128x80": Case((1.25, 1.25), 1.25),
    "deform_conv2d_64x128_8_groups": Case((1.5, 1.5), 1.25),
    "grid_sample_256x64": Case((2.3, None), 2),
    "grid_sample_3x512": Case((3, None), 2),
    "attention_5067_queries": Case((0.85, None), 0.7, _PER_LEVEL),
    "attention_300_queries": Case((0.85, None), 0.7, _PER_LEVEL),
    "roi_align_2x2": Case((0.5, None), 2.5),
    "roi_align_adaptive": Case((None, None), None),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", default="*", metavar="PATTERN", help=" ".join(CASES))
    parser.add_argument("--opsets", type=int, nargs="+", default=[11, 16])
    parser.add_argument("--memory", action="store_true", help="in onnxruntime, in a second table")


def candidates(model: Model, args: argparse.Namespace) -> dict[str, File]:
    ours = partial(files.ours, model, target=args.runtime)
    made = {"Native": files.ours(model, input_shapes=model.shapes, **CASES[model.name].native)}
    for opset in args.opsets:
        made[f"Opset {opset}"] = ours(opset=opset, input_shapes=model.shapes)
        made[f"Opset {opset}, unknown sizes"] = ours(opset=opset)
    return made


def measure(args: argparse.Namespace) -> Iterator[Table]:
    models = [Model(find(name)) for name in CASES if fnmatch(name, args.only)]
    if not models:
        raise SystemExit(f"No case matches {args.only}. The cases are {', '.join(CASES)}.")
    with workers(args.jobs) as pool:
        prepared = list(pool.map(partial(candidates, args=args), models))
    header = ["Case", *prepared[0]]
    table = Table(f"decompositions, {conditions(args)}", header, packages=[args.runtime])
    for model, given in zip(models, prepared, strict=True):
        results = apart(compare, model, given, args)
        native = results.pop("Native")
        ratios = {title: ratio(times, native) for title, times in results.items()}
        table.rows.append([model.name, native, *ratios.values()])
        print(*table.rows[-1], sep=" | ", file=sys.stderr)
        bar = CASES[model.name].bars[args.threads > 1] if args.runtime == "onnxruntime" else None
        for title, value in ratios.items():
            table.hold(f"{model.name}, {title.lower()}", value, bar)
    yield table
    if args.memory:
        table = Table("decompositions, memory", header)
        for model, given in zip(models, prepared, strict=True):
            add_memory(table, model, given)
        yield table


def add_memory(table: Table, model: Model, given: dict[str, File]) -> None:
    def both(file: File) -> list[float]:
        return [memory(Path(file), model.feed, arena) for arena in (False, True)]

    (_, native), *others = given.items()
    bare, with_arena = both(native)
    row = [model.name, f"{bare:.0f} MB; {with_arena:.0f} MB"]
    for title, file in others:
        if isinstance(file, str):
            row.append(file)
            continue
        own, own_with_arena = both(file)
        row.append(f"{own / bare:.2f}x; {own_with_arena / with_arena:.2f}x")
        table.hold(f"{model.name}, {title.lower()}", own / bare, CASES[model.name].memory_bar)
    table.rows.append(row)
