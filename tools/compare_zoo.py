"""Export models with p2o_ext and with stock paddle2onnx, and print which files are right.

    python -m tools.compare_zoo MODEL... [--tools ours stock]

A MODEL is a folder with a saved model, inputs.npz and expected.npz.
"""

import argparse
import json
import logging
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tools.judging import add_checker_flag, judge
from tools.stock import ENVIRONMENT, add_stock_flag, stock_flags

import p2o_ext

OPSETS = {"ours": (11, 16, 19), "stock": (11, 19)}
TITLES = {"ours": "p2o_ext", "stock": "stock"}


def verdict(args: argparse.Namespace, tool: str, model: Path, opset: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        file, given = Path(folder, "model.onnx"), model / "options.json"
        if tool == "stock":
            flags = [*stock_flags(model, file, opset), "--enable_auto_update_opset", "False"]
            done = subprocess.run([args.stock, *flags], env=ENVIRONMENT, capture_output=True)
            if done.returncode or not file.exists() or not file.stat().st_size:
                return "aborts"
        else:
            options = json.loads(given.read_text()) if given.exists() else {}
            try:
                p2o_ext.export(model, opset, save_file=file, **options)
            except p2o_ext.ExportError:
                return "refused"
        return judge(args.checker, file, model, opset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--tools", nargs="+", choices=list(OPSETS), default=list(OPSETS))
    add_checker_flag(parser)
    add_stock_flag(parser)
    args = parser.parse_args()
    logging.getLogger("p2o_ext").setLevel(logging.ERROR)

    columns = [(tool, opset) for tool in args.tools for opset in OPSETS[tool]]
    print("| Model |", " | ".join(f"{TITLES[tool]}, {opset}" for tool, opset in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    correct = Counter()
    for model in args.models:
        verdicts = {column: verdict(args, column[0], model, column[1]) for column in columns}
        correct.update(column for column in columns if verdicts[column] == "correct")
        print(f"| {model.name} |", " | ".join(verdicts.values()), "|", flush=True)
    totals = " | ".join(str(correct[column]) for column in columns)
    print(f"| **Correct, of {len(args.models)}** | {totals} |")


if __name__ == "__main__":
    main()
