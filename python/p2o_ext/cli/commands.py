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
from p2o_ext import pipeline, verification
from p2o_ext.cli import report, stand_in
from p2o_ext.cli.arguments import file_options, graph_options, parse_mapping
from p2o_ext.errors import ExportError, own_faults_reported
from p2o_ext.lower.support import supported_ops
from p2o_ext.options import Options
from p2o_ext.read.given import open_given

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
    result = p2o_ext.export(args.model, **files, **file_options(args), **graph_options(args))
    print(report.exported(result, was_compared=bool(args.verify)))
    return 0


def _export_all(args: Namespace) -> int:
    per_model = args.per_model and parse_mapping(args.per_model, "--per-model")
    options = file_options(args) | graph_options(args)
    results = p2o_ext.export_all(
        args.folder, save_dir=args.save_dir, per_model=per_model, **options
    )
    failures = [result for result in results.values() if isinstance(result, ExportError)]
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    print(report.summary(results))
    return int(bool(failures))


def _inspect(args: Namespace) -> int:
    options = Options(**graph_options(args))
    with own_faults_reported(), open_given(args.model, args.params_file) as given:
        found = pipeline.inspect(given, options)
        if not args.json:  # The rest takes a few conversions for each target.
            print(report.inspection(found, args.opset), end="\n\n", flush=True)
        targets = pipeline.survey_targets(given, options, found)
    if args.json:
        print(json.dumps({**asdict(found), "targets": list(map(asdict, targets))}, indent=2))
    else:
        print(report.reach(targets))
    return 0


def _verify(args: Namespace) -> int:
    settings = {"rtol": args.rtol, "atol": args.atol, "op_libraries": args.op_libraries}
    settings |= {"runtime": args.runtime, "expected": args.expected}
    result = p2o_ext.verify(args.model, args.onnx_file, args.feed, **settings)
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
