"""Show where onnxruntime spends the time of our export."""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from . import files
from .models import add_models, chosen_models
from .report import Table
from .running import apart, profile

#: Kernels whose multiplications every graph needs. onnxruntime's fused ones contain these names.
_ARITHMETIC = ("Conv", "MatMul", "Gemm", "LSTM", "GRU", "Attention")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser)
    parser.add_argument("--opset", type=int, default=19)
    parser.add_argument("--target", default="onnxruntime")
    parser.add_argument("--no-fuse", dest="fuse", action="store_false")
    parser.add_argument("--by", choices=["op", "node"], default="op")
    parser.add_argument("--top", type=int, default=12, help="the number of rows")


def measure(args: argparse.Namespace) -> Iterator[Table]:
    if args.runtime != "onnxruntime":
        raise SystemExit("Only onnxruntime can be profiled. Leave out --runtime.")
    summary = Table("kernels", ["Model", "Convolutions and products", "The largest other op"])
    for model in chosen_models(args):
        file = apart(
            partial(files.ours, model, opset=args.opset, target=args.target, fuse=args.fuse)
        )
        if isinstance(file, str):
            raise SystemExit(f"{model.name} cannot be exported at opset {args.opset}.")
        groups = defaultdict(list)
        rounds = min(args.budget.rounds, 5)  # The profiler keeps a million events at most.
        others: Counter[str] = Counter()
        for node, op, ms in apart(profile, file, model.feed, args.threads, rounds):
            if not any(name in op for name in _ARITHMETIC):
                others[op] += ms
            groups[op if args.by == "op" else f"{op} {node}"].append(ms)
        total = sum(map(sum, groups.values())) or 1e-3
        table = Table(f"profile, {model.name}", [args.by.title(), "Nodes", "ms", "Share"])
        for name in sorted(groups, key=lambda name: -sum(groups[name]))[: args.top]:
            ms = sum(groups[name])
            table.rows.append([name, len(groups[name]), f"{ms:.2f}", f"{ms / total:.1%}"])
        table.remarks.append(f"All nodes together take {total:.1f} ms.")
        yield table
        largest = "".join(f"{op}, {ms / total:.0%}" for op, ms in others.most_common(1))
        summary.rows.append([model.name, f"{1 - others.total() / total:.0%}", largest])
    yield summary
