"""Run the conformance suite's random programs, and pass only the differences that are allowed.

    python tools/check_random_programs.py PATH/TO/random_programs.py --seeds 0 100 [ITS OPTIONS]

The script calls every difference from Paddle wrong. Here one is allowed if the support table states
it for the op, and the op's operands in that very run are of the kind that the table names.
"""

from __future__ import annotations

import ast
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from p2o_ext.diagnose.support import supported_ops

Arrays = Mapping[str, NDArray[Any]]

#: Paddle's functions whose op has another name, underscores aside.
_OPS = {"norm": "pnorm", "normalize": "pnorm", "sort": "argsort"}
_LIMITS = {entry.op.replace("_", ""): entry.limits for entry in supported_ops()}
_VARIABLE = re.compile(r"\b[xv]\d+\b")


def allowance(statement: str, values: Arrays, result: str) -> str | None:
    operands = [values[name] for name in _VARIABLE.findall(statement) if name != result]
    floats = [x for x in operands if x.dtype.kind == "f"]
    for function in re.findall(r"\b[PF]\.(?:linalg\.)?(\w+)\(", statement):
        limits = _LIMITS.get(_OPS.get(function, function.replace("_", "")), "")
        if "NaN" in limits and any(np.isnan(x).any() for x in floats):
            return "NaN"
        if "infinity" in limits and any(np.isinf(x).any() for x in floats):
            return "infinity"
        if "0-D" in limits and any(x.ndim == 0 for x in operands):
            return "Paddle reads outside a 0-D tensor"
        gives_indices = function == "argsort" or statement.endswith("[1]")
        has_ties = any(np.unique(x).size < x.size for x in operands)
        if "equal elements" in limits and gives_indices and has_ties:
            return "the order of ties"
    return None


def suspects(result: str, statements: Sequence[str], outputs: Arrays) -> Iterator[str]:
    """A wrong result, and those that it comes from and that the program does not return."""
    yield result
    for name in set(_VARIABLE.findall(statements[int(result[1:])])) - set(outputs):
        if name[0] == "v" and int(name[1:]) < int(result[1:]):
            yield from suspects(name, statements, outputs)


def allowance_of_case(folder: Path, detail: str) -> str | None:
    """`detail` is the script's: the run, the first wrong statement, and its operands' types."""
    statements, runs = pickle.loads((folder / "runs.pickle").read_bytes())
    found = re.match(r"""run (\d+): ('.*?'|".*?") \(""", detail)
    assert found, detail
    _, outputs, values = (
        {
            name: np.frombuffer(data, dtype).reshape(shape)
            for name, (dtype, shape, data) in part.items()
        }
        for part in runs[int(found[1])]
    )
    wrong = f"v{statements.index(ast.literal_eval(found[2]))}"
    names = suspects(wrong, statements, outputs)
    return next(filter(None, (allowance(statements[int(x[1:])], values, x) for x in names)), None)


def judge(root: Path, outcomes: Sequence[Sequence[Any]]) -> int:
    tally: Counter[str] = Counter()
    for case, opset, outcome, detail in outcomes:
        reason = (
            allowance_of_case(root / case.replace(":", "_"), detail) if outcome == "wrong" else None
        )
        tally[f"allowed ({reason})" if reason else outcome] += 1
        if outcome in ("wrong", "broken") and not reason:
            print(f"{outcome}: case {case} at opset {opset}: {detail}")
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    return int(bool(tally["wrong"] or tally["broken"] or not tally["works"]))


def main() -> int:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with tempfile.TemporaryDirectory() as folder:
        root, report = Path(folder, "cases"), Path(folder, "outcomes.json")
        command = [sys.executable, *sys.argv[1:], "--folder", str(root), "--json", str(report)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        return judge(root, json.loads(report.read_text())) if report.exists() else 1


if __name__ == "__main__":
    sys.exit(main())
