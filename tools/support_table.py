"""Write docs/supported-ops.md from the mapper table, and from the records of check_profile.

python tools/support_table.py [--check]
"""

import argparse
import difflib
import sys
from collections.abc import Iterator
from pathlib import Path

from p2o_ext.diagnose.support import SupportedOp, supported_ops
from p2o_ext.targets.profile import find_profile, releases_of, runtimes
from p2o_ext.targets.quirks import ALLOWED_DIFFERENCES

DOC = Path(__file__).parents[1] / "docs" / "supported-ops.md"
RECORDS = Path(__file__).parent / "check_profile" / "results"
PAGE = """\
# Supported ops

<!-- Written by tools/support_table.py. Edit the mappers, and run it again. -->

p2o_ext converts {total} Paddle ops. `p2o-ext ops` prints this list, and `p2o-ext inspect MODEL`
says what blocks one model.

- Names are those of `model.json`. An in-place op, such as `add_`, and an op of a legacy model, such
  as `elementwise_add`, convert as the op that they stand for.
- An op converts from the opset given, upwards. **Rungs** are the opsets at which its mapper has a
  graph of its own; see [the ladder](architecture.md#the-ladder).
- A form outside an op's limits stops the export with the reason.
- For any other op, [write a rule](custom-ops.md) or [add a mapper](adding-a-mapper.md). Without
  one it is refused, or goes to [paddle2onnx](paddle2onnx.md) if that is installed, with a warning.

| Paddle op | From opset | Rungs | Limits |
|---|---|---|---|
{rows}

## By runtime

How many of each op's tests ran in the runtime's own package, when exported for that
[target](targets.md) at opset 17. The others are refused at export. The tests seek out unusual
forms, and `p2o-ext inspect MODEL` answers for a model.
Random ops, tensor arrays and the ops that only Paddle 2 has are left out.

| Paddle op | {runtimes} |
|---|{rule}
{runs}

## What may differ in a runtime

No graph avoids these, or only at a high price. The ops named are ONNX's.

| Target | Difference | Ops |
|---|---|---|
{differences}
"""


def row(op: SupportedOp) -> str:
    rungs = ", ".join(map(str, op.rungs)) if len(op.rungs) > 1 else ""
    limits = op.limits.replace("|", r"\|")
    return f"| `{op.op}` | {op.lowest_opset} | {rungs} | {limits} |"


def recorded(file: Path) -> dict[str, str]:
    lines = map(str.split, file.read_text().splitlines())
    words = {"0": "none"}
    return {
        op: "all" if ran == tests else words.get(ran, f"{ran}/{tests}") for op, ran, tests in lines
    }


def differences() -> Iterator[str]:
    for runtime in runtimes():
        versions = [release["since"] for release in releases_of(runtime)]
        profiles = {version: find_profile(f"{runtime}-{version}") for version in versions}
        for name, text in ALLOWED_DIFFERENCES.items():
            found = {
                version: [q.partition(":")[2] for q in sorted(p.quirks) if q.split(":")[0] == name]
                for version, p in profiles.items()
            }
            if having := [version for version in versions if found[version]]:
                later = versions[versions.index(having[-1]) + 1 :]
                span = f" from {having[0]}" * (having[0] != versions[0])
                span += f" before {later[0]}" if later else ""
                yield f"| `{runtime}`{span} | {text} | {', '.join(found[having[-1]]) or 'all'} |"


def page() -> str:
    ops = supported_ops()
    records = {file.stem: recorded(file) for file in sorted(RECORDS.glob("*.txt"))}
    cells = {op.op: [record.get(op.op, "") for record in records.values()] for op in ops}
    return PAGE.format(
        total=len(ops),
        rows="\n".join(map(row, ops)),
        differences="\n".join(differences()),
        runtimes=" | ".join(records),
        rule="---|" * len(records),
        runs="\n".join(f"| `{op}` | {' | '.join(ran)} |" for op, ran in cells.items() if any(ran)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="write nothing; fail if it is stale")
    parser.add_argument("--file", type=Path, default=DOC)
    args = parser.parse_args()
    if not args.check:
        args.file.write_text(page(), encoding="utf-8")
        return
    saved = args.file.read_text(encoding="utf-8") if args.file.exists() else ""
    if changes := list(
        difflib.unified_diff(saved.splitlines(), page().splitlines(), n=0, lineterm="")
    ):
        sys.exit("\n".join([f"{args.file} is stale; run tools/support_table.py.", *changes[2:]]))


if __name__ == "__main__":
    main()
