"""The subcommands and their flags, which mirror the Python keywords."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from p2o_ext.cli.flags import add_flags
from p2o_ext.options import option_names
from p2o_ext.write.metadata import installed_version

_MODEL_HELP = "a model's folder, path prefix or program file"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="p2o-ext",
        description="Export Paddle models to ONNX, at the opset and for the runtime you ask for.",
        epilog="Given paddle2onnx's flags (--model_dir ...) and no command, it exports.",
    )
    parser.add_argument("-v", "--version", action="version", version=installed_version("p2o-ext"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        results = commands.add_parser(name, help=summary, description=summary)
        if name not in ("view", "as-paddle2onnx"):
            add_plugin_flag(results)
        return results

    export = command("export", "convert one model")
    export.add_argument("model", help=_MODEL_HELP, nargs="?")
    add_flags(export, option_names())

    export_all = command("export-all", "convert every model under a folder")
    export_all.add_argument("folder", nargs="?")
    export_all.add_argument("--save-dir", help="default: beside each model")
    export_all.add_argument(
        "--per-model", metavar="JSON", help='a file or text such as {"unet": {"fp16": true}}'
    )
    add_flags(export_all, [name for name in option_names() if not name.endswith("_file")])

    inspect = command("inspect", "show where a model will run, and what blocks it")
    inspect.add_argument("model", help=_MODEL_HELP, nargs="?")
    add_flags(inspect, option_names("source", "graph", "samples"))
    inspect.add_argument("--json", action="store_true", help="print JSON instead of tables")

    verify = command("verify", "compare an ONNX model's results with Paddle's")
    verify.add_argument("model", help=_MODEL_HELP)
    verify.add_argument("onnx_file")
    verify.add_argument(
        "--feed",
        nargs="+",
        metavar="PATH",
        help="pictures, .npz files or folders; default: generated inputs",
    )
    verify.add_argument(
        "--expected",
        metavar="FILE.npz",
        help="the outputs for the feed, in place of running Paddle",
    )
    verify.add_argument(
        "--runtime", metavar="NAME", help="default: the file's target if installed, or onnxruntime"
    )
    verify.add_argument("--rtol", type=float)
    verify.add_argument("--atol", type=float)
    verify.add_argument(
        "--op-libraries",
        "--op-library",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE.so",
        help="the libraries of the model's custom ops",
    )

    view = command("view", "open an ONNX model in netron, served on loopback")
    view.add_argument("onnx_file")
    view.add_argument("--port", type=int, help="default: a free one")
    view.add_argument("--no-browser", action="store_true", help="only print the address")

    ops = command("ops", "list the Paddle ops that convert, and from which opset")
    ops.add_argument("--json", action="store_true", help="print JSON instead of a table")

    stand_in = command("as-paddle2onnx", "run a command in which paddle2onnx is p2o-ext")
    stand_in.add_argument("program", help="such as paddlex, python or bash")
    stand_in.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def add_plugin_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE.py", help="run it to register rules"
    )


def parse(words: Sequence[str]) -> argparse.Namespace:
    """A flag whose value is optional takes the model for it, as in `export --verify MODEL`."""
    parser = make_parser()
    args = parser.parse_args(words)
    for operand in ("model", "folder"):
        if getattr(args, operand, "") is not None:
            continue
        taken = [x for x in ("preprocess", "verify") if isinstance(getattr(args, x, None), str)]
        if len(taken) != 1:
            parser.error(
                f"{args.command} needs the {operand}. Put it first, before flags that take values."
            )
        setattr(args, operand, getattr(args, taken[0]))
        setattr(args, taken[0], True)
    return args
