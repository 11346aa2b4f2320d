"""Export from the command line of paddle2onnx, so that its scripts need only the new name."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import p2o_ext
from p2o_ext.cli import report
from p2o_ext.cli.arguments import add_plugin_flag, parse_mapping
from p2o_ext.cli.commands import load_plugins
from p2o_ext.errors import ExportError, OptionError
from p2o_ext.options import HIGHEST_OPSET
from p2o_ext.results import Export

_OWN_FLAGS = ("-h", "--help", "-v", "--version")
#: Flags that change nothing here -> their value that asks for nothing, and the answer to any other.
_ANSWERS: dict[str, tuple[object, str]] = {
    "enable_onnx_checker": (
        True,
        "the full checker always runs, so that no invalid file is written",
    ),
    "enable_dist_prim_all": (
        False,
        "ops are decomposed wherever the opset needs it; use `p2o-ext export --without OP` to "
        "force that",
    ),
    "external_filename": (
        None,
        "above 2 GB the weights go to <save_file>.<hash>.data by themselves; copy that file along",
    ),
    "save_calibration_file": (None, "int8 models are not supported; export the float model"),
    "enable_dev_version": (True, "there is one converter; drop the flag"),
    "enable_paddle_fallback": (False, "use --plugin FILE.py to emit a custom-domain node"),
}


def are_used_in(words: Sequence[str]) -> bool:
    return bool(words) and words[0].startswith("-") and words[0] not in _OWN_FLAGS


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"expected True or False, not {text!r}")
    return text.lower() in ("true", "1")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="p2o-ext", epilog="See also: p2o-ext export --help")
    parser.add_argument("--model_dir", "-m", required=True)
    parser.add_argument("--model_filename", "-mf")
    parser.add_argument("--params_filename", "-pf")
    parser.add_argument("--save_file", "-s")
    parser.add_argument("--opset_version", "-ov", type=int, default=19)
    for flag in ("--enable_auto_update_opset", "--enable_verbose", "--export_fp16_model"):
        parser.add_argument(flag, type=_boolean, default=False)
    parser.add_argument("--enable_optimization", type=_boolean, default=True)
    parser.add_argument("--optimize_tool", choices=["polygraphy", "onnxoptimizer", "None"])
    parser.add_argument(
        "--deploy_backend", "-d", choices=["onnxruntime", "tensorrt", "rknn", "others"]
    )
    parser.add_argument("--input_shape_dict", "-isd", default="None")
    parser.add_argument("--custom_ops", default="{}")
    for name, (neutral, _) in _ANSWERS.items():
        parser.add_argument(f"--{name}", type=str if neutral is None else _boolean, default=neutral)
    add_plugin_flag(parser)
    return parser


def _say(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def run(words: Sequence[str]) -> int:
    args = _parser().parse_args(words)
    if parse_mapping(args.custom_ops, "--custom_ops"):
        raise OptionError(
            "--custom_ops cannot say how an op is converted. Write a rule with "
            "p2o_ext.register_mapper, and load it with --plugin FILE.py."
        )
    for name, (neutral, answer) in _ANSWERS.items():
        if getattr(args, name) != neutral:
            _say(f"--{name} has no effect: {answer}.")
    if args.optimize_tool not in (None, "None"):
        _say(f"--optimize_tool: p2o-ext folds constants itself, without {args.optimize_tool}.")
    load_plugins(args.plugin)

    folder = Path(args.model_dir)
    model = folder / args.model_filename if args.model_filename else folder
    shapes = args.input_shape_dict
    options = {
        "params_file": folder / args.params_filename if args.params_filename else None,
        "target": args.deploy_backend if args.deploy_backend in ("tensorrt", "rknn") else None,
        "input_shapes": None if shapes == "None" else parse_mapping(shapes, "--input_shape_dict"),
        "fold_constants": args.enable_optimization and args.optimize_tool != "None",
        "fp16": args.export_fp16_model,
    }
    result = _export(model, args, options)
    print(report.exported(result))
    if args.enable_verbose:
        print(report.op_counts(result.ops))
    return 0


def _export(model: Path, args: argparse.Namespace, options: dict[str, Any]) -> Export:
    asked = args.opset_version
    try:
        return p2o_ext.export(model, asked, save_file=args.save_file, **options)
    except ExportError:
        if not args.enable_auto_update_opset:
            raise
        found = p2o_ext.inspect(model, asked, **options)
        if not found.blockers or (found.lowest_opset or 0) not in range(asked, HIGHEST_OPSET + 1):
            raise
    assert found.lowest_opset
    _say(f"--enable_auto_update_opset raised the opset from {asked} to {found.lowest_opset}.")
    return p2o_ext.export(model, found.lowest_opset, save_file=args.save_file, **options)
