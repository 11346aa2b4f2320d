"""Run the table of op tests in a runtime, and print what its profile gets wrong.

python -m tools.check_profile openvino [--python VENV/bin/python] [--only 'topk*'] [--record]

A case is right, refused at export, or off only in a way that the export warned of. WRONG and
UNUSABLE cases are faults of the profile, and give exit status 1.
"""

import argparse
import json
import logging
import os
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from .cases import ops_of, save_rows
from .judge import Judge
from .runtime import RuntimeProcess

RESULTS = Path(__file__).parent / "results"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target")
    parser.add_argument("--python", default=sys.executable, help="one that has the runtime")
    parser.add_argument("--opset", type=int, default=17)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument("--cases", type=Path, help="a folder of saved cases, in place of the rows")
    parser.add_argument("--fix-shapes", action="store_true", help="even if the target needs none")
    parser.add_argument("--seconds", type=float, default=60, help="the longest that a run may take")
    parser.add_argument("--refusals", action="store_true", help="print those too")
    parser.add_argument("--keep", type=Path, help="a folder for the exported files")
    parser.add_argument(
        "--cache", type=Path, help="keeps the saved rows and the verdicts; for one runtime release"
    )
    parser.add_argument("--record", action="store_true", help="for tools/support_table.py")
    args = parser.parse_args()
    if args.record and (args.cases or args.only != ["*"]):
        parser.error("--record is for the whole table")
    return args


def record(target: str, verdicts: dict[Path, str]) -> None:
    """A line for each op: how many of its rows run, and how many there are."""
    by_op = defaultdict(list)
    for case, verdict in verdicts.items():
        for op in ops_of(case):
            by_op[op].append(verdict in ("right", "warned"))
    lines = [f"{op} {sum(runs)} {len(runs)}\n" for op, runs in sorted(by_op.items())]
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{target}.txt").write_text("".join(lines))


def check(args: argparse.Namespace, cache: Path) -> int:
    root = args.cases or cache / "rows"
    if not args.cases:
        save_rows(root, args.only)
    cases = sorted({case for glob in args.only for case in root.glob(glob) if case.is_dir()})
    stored = cache / f"{args.target}.json"
    known = json.loads(stored.read_text()) if stored.exists() else {}
    runtime = RuntimeProcess(args.python, args.target.partition("-")[0], args.seconds)
    judge = Judge(args.target, args.opset, runtime, known, args.fix_shapes, args.keep)
    verdicts = {}
    try:
        for case in cases:
            verdicts[case], cause = judge(case)
            if verdicts[case].isupper() or (args.refusals and cause):
                print(verdicts[case], f"{case.name}:", " ".join(cause.split()), flush=True)
    finally:
        runtime.stop()
        stored.write_text(json.dumps(known))
    tally = Counter(verdicts.values())
    print(f"{args.target}:", ", ".join(f"{count} {name}" for name, count in tally.most_common()))
    if args.record:
        record(args.target, verdicts)
    return int(not cases or any(map(str.isupper, tally)))


def main() -> int:
    args = arguments()
    logging.getLogger("p2o_ext").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        cache = args.cache or Path(folder)
        cache.mkdir(parents=True, exist_ok=True)
        return check(args, cache)


if __name__ == "__main__":
    sys.exit(main())
