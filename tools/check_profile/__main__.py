"""Run the table of op tests in a runtime, and print what its profile gets wrong.

python -m tools.check_profile openvino CASES [--python VENV/bin/python] [--only 'topk*'] [--record]

tests/runtimes/save_cases.py writes CASES. A case is right, refused at export, or off only in a way
that docs/targets.md allows. WRONG and UNUSABLE cases are bugs of the profile, and give status 1.
"""

import argparse
import logging
import os
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from .judge import Judge, ops_of
from .runtime import RuntimeProcess

RESULTS = Path(__file__).parent / "results"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target")
    parser.add_argument("cases", type=Path, help="a folder of saved cases")
    parser.add_argument("--python", default=sys.executable, help="one that has the runtime")
    parser.add_argument("--opset", type=int, default=17)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument("--fix-shapes", action="store_true", help="even if the target needs none")
    parser.add_argument("--seconds", type=float, default=60, help="the longest that a run may take")
    parser.add_argument(
        "--all", action="store_true", help="print refusals and allowed differences too"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the exported files")
    parser.add_argument(
        "--cache", type=Path, help="keeps what ran, so that only changed graphs run again"
    )
    parser.add_argument("--record", action="store_true", help="for tools/support_table.py")
    return parser.parse_args()


def record(target: str, verdicts: dict[Path, str], root: Path) -> None:
    """A line for each op: how many of its rows run, of how many. Those not run in full stay."""
    by_op = defaultdict(list)
    for case in filter(Path.is_dir, root.iterdir()):
        for op in ops_of(case):
            by_op[op].append(verdicts.get(case))
    file = RESULTS / f"{target}.txt"
    saved = file.read_text().splitlines() if file.exists() else []
    lines = {op: line for line in saved if (op := line.split()[0]) in by_op}
    for op, found in by_op.items():
        if None not in found:
            lines[op] = f"{op} {sum(x in ('right', 'allowed') for x in found)} {len(found)}"
    file.write_text("".join(f"{lines[op]}\n" for op in sorted(lines)))


def check(args: argparse.Namespace, cache: Path) -> int:
    cases = sorted({case for glob in args.only for case in args.cases.glob(glob) if case.is_dir()})
    runtime = RuntimeProcess(args.python, args.target.partition("-")[0], args.seconds)
    judge = Judge(args.target, args.opset, runtime, cache, args.fix_shapes, args.keep)
    verdicts = {}
    try:
        for case in cases:
            verdicts[case], cause = judge(case)
            if verdicts[case].isupper() or (args.all and cause):
                print(verdicts[case], f"{case.name}:", " ".join(cause.split()), flush=True)
    finally:
        runtime.stop()
    tally = Counter(verdicts.values())
    print(f"{args.target}:", ", ".join(f"{count} {name}" for name, count in tally.most_common()))
    if args.record:
        record(args.target, verdicts, args.cases)
    return int(not cases or any(map(str.isupper, tally)))


def main() -> int:
    args = arguments()
    logging.getLogger("p2o_ext").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        return check(args, (args.cache or Path(folder)) / args.target)


if __name__ == "__main__":
    sys.exit(main())
