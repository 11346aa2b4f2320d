"""Measure p2o_ext's exports, and print the tables of the docs. Exits with 1 if a bar is missed."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import sys
from pathlib import Path

from . import files
from .report import DOCS
from .running import RUNTIMES
from .timing import Budget

#: Each is a module with add_arguments(parser), and measure(args), which yields tables.
PARTS = "speed kernels decompositions variants nms cost opsets engines int8".split()


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    shared = argparse.ArgumentParser(add_help=False)
    add = shared.add_argument
    add("--runtime", choices=RUNTIMES, default=RUNTIMES[0])
    add("--threads", type=count, default=1)
    add("--rounds", type=count, default=Budget.rounds, help="at most, for each comparison")
    add("--seconds", type=float, default=Budget.seconds, help="likewise, after three rounds")
    add("--tolerance", type=float, default=2e-3, help="verify's rtol, for every candidate")
    add("--jobs", type=count, default=os.cpu_count(), help="processes that make the files")
    add("--cache", type=Path, default=files.CACHE, help="the folder that keeps the files")
    add("--write", type=Path, nargs="?", const=DOCS, metavar="DOCS", help="update the docs' tables")
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="PART")
    for name in PARTS:
        part = importlib.import_module(f".{name}", __package__)
        summary = part.__doc__.splitlines()[0]
        command = commands.add_parser(name, parents=[shared], help=summary, description=summary)
        command.set_defaults(measure=part.measure)
        part.add_arguments(command)
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    args.budget, files.CACHE = Budget(args.rounds, args.seconds), args.cache.resolve()
    logging.getLogger("p2o_ext").setLevel(logging.ERROR)
    missed = False
    for table in args.measure(args):
        print(f"## {table.name}\n\n{table}\n", flush=True)
        missed |= bool(table.missed)
        if args.write and not table.write(args.write):
            print(f"No page has <!-- benchmark: {table.name} -->.", file=sys.stderr)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
