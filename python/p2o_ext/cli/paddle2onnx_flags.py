"""Export from the command line of paddle2onnx, so that its scripts need only the new name."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from p2o_ext import paddle2onnx
from p2o_ext.cli import report
from p2o_ext.cli.arguments import add_plugin_flag
from p2o_ext.cli.commands import load_plugins
from p2o_ext.cli.flags import parse_mapping, parse_names
from p2o_ext.write.metadata import installed_version

_OWN_FLAGS = ("-h", "--help", "-v", "--version")


def are_used_in(words: Sequence[str]) -> bool:
    return bool(words) and words[0].startswith("-") and words[0] not in _OWN_FLAGS


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"expected True or False, not {text!r}")
    return text.lower() in ("true", "1")


def _parser(stands_in: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="paddle2onnx" if stands_in else "p2o-ext", epilog="See also: p2o-ext export --help"
    )
    parser.add_argument("--version", "-v", action="version", version=installed_version("p2o-ext"))
    parser.add_argument("--model_dir", "-m", required=True)
    parser.add_argument("--model_filename", "-mf")
    parser.add_argument("--params_filename", "-pf")
    parser.add_argument("--save_file", "-s")
    parser.add_argument("--opset_version", "-ov", type=int, default=9 if stands_in else 19)
    for flag in ("--enable_verbose", "--export_fp16_model"):
        parser.add_argument(flag, type=_boolean, default=False)
    for flag in ("--enable_auto_update_opset", "--enable_optimization"):
        parser.add_argument(flag, type=_boolean, default=True)
    parser.add_argument("--optimize_tool", choices=["polygraphy", "onnxoptimizer", "None"])
    parser.add_argument("--deploy_backend", "-d", default="onnxruntime")
    parser.add_argument("--input_shape_dict", "-isd", default="None")
    parser.add_argument("--output_names", "-on", default="None")
    parser.add_argument("--custom_ops", default="{}")
    for name, (neutral, _) in paddle2onnx.NO_EFFECT.items():
        parser.add_argument(f"--{name}", type=str if neutral == "" else _boolean, default=neutral)
    add_plugin_flag(parser)
    return parser


def _say(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def run(words: Sequence[str], stands_in: bool = False) -> int:
    """`stands_in` if the command was called by paddle2onnx's name."""
    args = _parser(stands_in).parse_args(words)
    settings = {name: getattr(args, name) for name in paddle2onnx.NO_EFFECT}
    paddle2onnx.answer_settings(
        settings, parse_mapping(args.custom_ops, "--custom_ops"), _say, "--"
    )
    if args.optimize_tool not in (None, "None"):
        _say(f"--optimize_tool: p2o-ext folds constants itself, without {args.optimize_tool}.")
    load_plugins(args.plugin)

    folder, shapes, names = Path(args.model_dir), args.input_shape_dict, args.output_names
    result = paddle2onnx.export_from_opset(
        folder / args.model_filename if args.model_filename else folder,
        args.opset_version,
        args.enable_auto_update_opset,
        lambda text: _say(f"--{text}"),
        save_file=args.save_file,
        params_file=folder / args.params_filename if args.params_filename else None,
        target=paddle2onnx.target_for(args.deploy_backend),
        input_shapes=None if shapes == "None" else parse_mapping(shapes, "--input_shape_dict"),
        output_names=None if names == "None" else parse_names([names], "--output_names"),
        fold_constants=args.enable_optimization and args.optimize_tool != "None",
        fp16=args.export_fp16_model,
    )
    print(report.exported(result))
    if args.enable_verbose:
        print(report.op_counts(result.ops))
    return 0
