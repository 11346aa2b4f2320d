"""What each subcommand does. Each returns the exit status."""

from __future__ import annotations

import json
import runpy
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import p2o_ext
from p2o_ext import verification
from p2o_ext.cli import report, view
from p2o_ext.cli.arguments import graph_options, parse_mapping
from p2o_ext.errors import ExportError
from p2o_ext.lower.support import supported_ops

#: 2 is argparse's, for a wrong command line.
_VERIFY_STATUS = {verification.DIFFERS: 1, verification.CANNOT_TELL: 3}


def run(args: Namespace) -> int:
    load_plugins(getattr(args, "plugin", ()))
    return _COMMANDS[args.command](args)


def load_plugins(files: Iterable[str]) -> None:
    for file in files:
        if not Path(file).is_file():
            raise ExportError(f"The plugin {file} is not a file.")
        sys.path.append(str(Path(file).absolute().parent))  # For the modules beside it.
        try:
            runpy.run_path(file, run_name=Path(file).stem)
        except Exception as error:
            raise ExportError(
                f"The plugin {file} raised {type(error).__name__}: {error}"
            ) from error


def _export(args: Namespace) -> int:
    files = {"save_file": args.save_file, "params_file": args.params_file}
    result = p2o_ext.export(args.model, verify=args.verify, **files, **graph_options(args))
    print(report.exported(result, was_compared=bool(args.verify)))
    return 0


def _export_all(args: Namespace) -> int:
    per_model = args.per_model and parse_mapping(args.per_model, "--per-model")
    options = {"verify": args.verify, **graph_options(args)}
    results = p2o_ext.export_all(
        args.folder, save_dir=args.save_dir, per_model=per_model, **options
    )
    failures = [result for result in results.values() if isinstance(result, ExportError)]
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    print(report.summary(results))
    return int(bool(failures))


def _inspect(args: Namespace) -> int:
    found = p2o_ext.inspect(args.model, params_file=args.params_file, **graph_options(args))
    print(
        json.dumps(asdict(found), indent=2) if args.json else report.inspection(found, args.opset)
    )
    return 0


def _verify(args: Namespace) -> int:
    settings = {"rtol": args.rtol, "atol": args.atol, "op_libraries": args.op_libraries}
    settings |= {"runtime": args.runtime, "expected": args.expected}
    result = p2o_ext.verify(args.model, args.onnx_file, args.feed, **settings)
    print(verification.describe(result))
    return _VERIFY_STATUS.get(result.verdict, 0)


def _view(args: Namespace) -> int:
    view.serve(Path(args.onnx_file), args.port, browse=not args.no_browser)
    return 0


def _ops(args: Namespace) -> int:
    ops = supported_ops()
    print(json.dumps(list(map(asdict, ops)), indent=2) if args.json else report.support(ops))
    return 0


_COMMANDS = {
    "export": _export,
    "export-all": _export_all,
    "inspect": _inspect,
    "verify": _verify,
    "view": _view,
    "ops": _ops,
}
