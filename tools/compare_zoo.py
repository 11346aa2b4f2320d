"""Export a zoo of models with p2o_ext and with stock paddle2onnx, and print docs/zoo.md's table.

    python tools/compare_zoo.py CHECK.py ZOO [--tools ours stock]

CHECK.py is the conformance checker, which judges both tools' files against Paddle's saved results.
"""

import argparse
import runpy
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from stock import ENVIRONMENT, add_stock_flag, stock_flags

OPSETS = {"ours": (11, 16, 19), "stock": (11, 19)}
TITLES = {"ours": "p2o_ext", "stock": "stock"}


def judge_stock(check: dict, command: str, model: Path, opset: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        flags = [*stock_flags(model, file, opset), "--enable_auto_update_opset", "False"]
        done = subprocess.run([command, *flags], env=ENVIRONMENT, capture_output=True, check=False)
        if done.returncode or not file.exists() or not file.stat().st_size:
            return "aborts" if done.returncode else "no model"
        try:
            check["check_file"](file, model, opset)
        except check["Mismatch"]:
            return "**wrong**"
        except Exception:
            return "unusable"
    return "correct"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checker")
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--tools", nargs="+", choices=list(OPSETS), default=list(OPSETS))
    add_stock_flag(parser)
    args = parser.parse_args()
    check = runpy.run_path(args.checker)

    columns = [(tool, opset) for tool in args.tools for opset in OPSETS[tool]]
    print("| Model |", " | ".join(f"{TITLES[tool]}, {opset}" for tool, opset in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    models, correct = sorted(args.zoo.glob("[!.]*.*")), Counter()
    for model in models:
        verdicts = [
            judge_stock(check, args.stock, model, opset)
            if tool == "stock"
            else check["judge"](model, opset)[0].lower()
            for tool, opset in columns
        ]
        correct.update(
            c for c, verdict in zip(columns, verdicts, strict=True) if verdict == "correct"
        )
        print(f"| {model.name} |", " | ".join(verdicts), "|", flush=True)
    print(f"| **Correct, of {len(models)}** |", " | ".join(str(correct[c]) for c in columns), "|")


if __name__ == "__main__":
    main()
