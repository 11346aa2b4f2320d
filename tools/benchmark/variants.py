"""Time each model at opset 11 against opset 19, or with static shapes against without."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import files
from .comparing import STATIC, compare, conditions, ratio
from .models import Model, add_models, chosen_models
from .report import Table
from .running import apart, loader, node_count
from .timing import Budget, take_turns

#: For opset 11 against opset 19.
TIME_BAR, START_BAR = 1.15, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser, ["dbpp", "ppyolo"])
    parser.add_argument("--static", action="store_true", help="static shapes, and not opset 11")


def exports(model: Model, args: argparse.Namespace) -> dict[str, files.File]:
    ours = partial(files.ours, model, target=args.runtime)
    if not args.static:
        return {f"opset {opset}": ours(opset=opset) for opset in (19, 11)}
    fixed = partial(ours, opset=17, input_shapes=model.shapes)
    return {"ordinary": fixed(), STATIC: fixed(static_shapes=True)}


def add_row(table: Table, model: Model, args: argparse.Namespace) -> Table:
    given = exports(model, args)
    usual, other = compare(model, given, args).values()
    time = ratio(other, usual)
    table.hold(model.name, time, None if args.static else TIME_BAR)
    if not isinstance(time, str):
        starts = {k: loader(Path(x), args.runtime, args.threads) for k, x in given.items()}
        budget = Budget(args.budget.rounds, args.budget.seconds / 2)
        usual_start, other_start = take_turns(starts, budget, args.threads, False).values()
        start = other_start / usual_start
        table.hold(f"{model.name}, start of a session", start, None if args.static else START_BAR)
        nodes = "; ".join(f"{node_count(Path(file)):,}" for file in given.values())
        table.rows.append([model.name, nodes, usual, time, usual_start, start])
    return table


def measure(args: argparse.Namespace) -> Iterator[Table]:
    usual, other = ("ordinary", STATIC) if args.static else ("opset 19", "opset 11")
    header = ["Model", f"Nodes: {usual}; {other}"]
    header += [f"{what}, {title}" for what in ("Run", "Start") for title in (usual, other)]
    table = Table(f"{other}, {conditions(args)}", header, packages=[args.runtime])
    for model in chosen_models(args):
        table = apart(add_row, table, model, args)
    yield table
