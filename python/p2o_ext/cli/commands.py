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
from p2o_ext.cli import report, stand_in
from p2o_ext.cli.flags import chosen_options, parse_mapping
from p2o_ext.diagnose.inspection import inspect_source, survey_targets
from p2o_ext.diagnose.support import supported_ops
from p2o_ext.errors import ExportError, internal_errors_reported
from p2o_ext.options import Options
from p2o_ext.source import open_source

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
    print(report.exported(p2o_ext.export(args.model, **chosen_options(args))))
    return 0


def _export_all(args: Namespace) -> int:
    per_model = args.per_model and parse_mapping(args.per_model, "--per-model")
    options = chosen_options(args)
    results = p2o_ext.export_all(
        args.folder, save_dir=args.save_dir, per_model=per_model, **options
    )
    failures = [result for result in results.values() if isinstance(result, ExportError)]
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    print(report.summary(results))
    return int(bool(failures))


def _inspect(args: Namespace) -> int:
    options = Options(**chosen_options(args))
    with internal_errors_reported(), open_source(args.model, options) as source:
        found = inspect_source(source, options)
        if not args.json:  # The rest takes a few conversions for each target.
            print(
                report.inspection(found, getattr(args, "opset", options.opset)),
                end="\n\n",
                flush=True,
            )
        targets = survey_targets(source, options, found)
    if args.json:
        print(json.dumps({**asdict(found), "targets": list(map(asdict, targets))}, indent=2))
    else:
        print(report.compatibility(targets))
    return 0


def _verify(args: Namespace) -> int:
    settings = {"rtol": args.rtol, "atol": args.atol, "op_libraries": args.op_libraries}
    settings |= {"runtime": args.runtime, "expected": args.expected}
    feed = args.feed[0] if args.feed and len(args.feed) == 1 else args.feed
    result = p2o_ext.verify(args.model, args.onnx_file, feed, **settings)
    print(verification.describe(result))
    return _VERIFY_STATUS.get(result.verdict, 0)


def _view(args: Namespace) -> int:
    from p2o_ext.cli import view  # An export need not wait for a web server's modules.

    view.serve(Path(args.onnx_file), args.port, browse=not args.no_browser)
    return 0


def _ops(args: Namespace) -> int:
    ops = supported_ops()
    print(json.dumps(list(map(asdict, ops)), indent=2) if args.json else report.support(ops))
    return 0


def _as_paddle2onnx(args: Namespace) -> int:
    return stand_in.run([args.program, *args.arguments])


_COMMANDS = {
    "export": _export,
    "export-all": _export_all,
    "inspect": _inspect,
    "verify": _verify,
    "view": _view,
    "ops": _ops,
    "as-paddle2onnx": _as_paddle2onnx,
}
