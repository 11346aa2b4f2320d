"""The subcommands and their flags, which mirror the Python keywords."""

from __future__ import annotations

import argparse
import ast
import json
from pathlib import Path
from typing import Any

from p2o_ext.errors import OptionError
from p2o_ext.finish.metadata import installed_version
from p2o_ext.options import HIGHEST_OPSET, LOWEST_OPSET
from p2o_ext.targets.profile import runtimes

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
        made = commands.add_parser(name, help=summary, description=summary)
        if name not in ("view", "as-paddle2onnx"):
            add_plugin_flag(made)
        return made

    export = command("export", "convert one model")
    _add_model(export)
    export.add_argument("-o", "--save-file", help="default: <stem>.onnx beside the model")
    _add_graph_flags(export)
    _add_file_flags(export)

    export_all = command("export-all", "convert every model under a folder")
    export_all.add_argument("folder")
    export_all.add_argument("--save-dir", help="default: beside each model")
    export_all.add_argument(
        "--per-model", metavar="JSON", help='a file or text such as {"unet": {"fp16": true}}'
    )
    _add_graph_flags(export_all)
    _add_file_flags(export_all)

    inspect = command("inspect", "show where a model will run, and what blocks it")
    _add_model(inspect)
    _add_graph_flags(inspect)
    inspect.add_argument("--json", action="store_true", help="print JSON instead of tables")

    verify = command("verify", "compare an ONNX model's results with Paddle's")
    verify.add_argument("model", help=_MODEL_HELP)
    verify.add_argument("onnx_file")
    verify.add_argument("--feed", metavar="FILE.npz", help="default: generated inputs")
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


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL_HELP)
    parser.add_argument("--params-file", help="default: found beside the model")


def _add_list(parser: argparse.ArgumentParser, flag: str, item: str, summary: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar=item, help=summary)


def _opset(text: str) -> int | str:
    try:
        return text if text == "lowest" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number or lowest, not {text!r}") from None


def _add_graph_flags(parser: argparse.ArgumentParser) -> None:
    opsets = f"{LOWEST_OPSET} to {HIGHEST_OPSET}, or lowest; default: 19"
    parser.add_argument("--opset", type=_opset, default=19, help=opsets)
    targets = f"{', '.join(runtimes())}; a version may follow, as in onnxruntime-1.24"
    parser.add_argument("--target", help=targets)
    _add_list(parser, "--without", "OP", "ONNX op types not to emit")
    _add_list(parser, "--input-shapes", "NAME=SIZES", "such as image=1,3,640,640 or image=n,3,h,w")
    _add_list(parser, "--input-names", "NAME", "a name for each input, or OLD=NEW pairs")
    _add_list(parser, "--output-names", "NAME", "a name for each output, or OLD=NEW pairs")
    parser.add_argument(
        "--fold-constants",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="compute at export time what does not depend on the inputs",
    )
    parser.add_argument(
        "--fuse",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="merge ops into faster ones; --no-fuse gives the graph op by op",
    )
    parser.add_argument(
        "--static-shapes",
        action=argparse.BooleanOptionalAction,
        help="pad results whose length depends on the data; default: if the target needs it",
    )
    _add_list(parser, "--cut-before", "OP", "Paddle op types or places whose operands to return")
    parser.add_argument("--fp16", action="store_true", help="half-precision weights and layers")
    parser.add_argument(
        "--clamp-inf", type=float, metavar="MAGNITUDE", help="replace infinite constants"
    )


def _add_file_flags(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--metadata", "KEY=TEXT", "stored in the file; KEY=@FILE reads the text")
    parser.add_argument(
        "--copy-config", action="store_true", help="put the model's inference.yml beside the result"
    )
    parser.add_argument(
        "--verify",
        nargs="?",
        const=True,
        default=False,
        metavar="FILE.npz",
        help="compare with Paddle, on this feed or a generated one, before saving",
    )


def graph_options(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "opset": args.opset,
        "target": args.target,
        "without": _comma_separated(args.without),
        "input_shapes": _shapes(args.input_shapes),
        "input_names": parse_names(args.input_names, "--input-names"),
        "output_names": parse_names(args.output_names, "--output-names"),
        "fold_constants": args.fold_constants,
        "fp16": args.fp16,
        "clamp_inf": args.clamp_inf,
        "static_shapes": args.static_shapes,
        "cut_before": _comma_separated(args.cut_before),
        "fuse": args.fuse,
    }


def file_options(args: argparse.Namespace) -> dict[str, Any]:
    metadata = dict(map(_metadata_entry, args.metadata))
    return {"verify": args.verify, "metadata": metadata, "copy_config": args.copy_config}


def _metadata_entry(word: str) -> tuple[str, str]:
    key, equals, text = word.partition("=")
    if not equals:
        raise OptionError(f"--metadata takes KEY=TEXT or KEY=@FILE, not {word!r:.80}.")
    try:
        return key, Path(text[1:]).read_text("utf-8-sig") if text.startswith("@") else text
    except (OSError, ValueError) as error:
        raise OptionError(f"--metadata cannot read {text[1:]}: {error}") from None


def parse_mapping(text: str, flag: str) -> dict[str, Any]:
    """A dict in JSON or Python spelling, or the name of a file that holds one."""
    try:
        if not text.lstrip().startswith("{"):
            text = Path(text).read_text(encoding="utf-8-sig")
        try:
            parsed = json.loads(text)
        except ValueError:
            parsed = ast.literal_eval(text.strip())
    except (OSError, ValueError, SyntaxError, TypeError) as error:
        raise OptionError(
            f"{flag} takes a JSON object, or a file that holds one: {error}"
        ) from None
    if not isinstance(parsed, dict):
        raise OptionError(f"{flag} takes a JSON object, not {parsed!r:.80}.")
    return parsed


def _comma_separated(words: list[str]) -> list[str]:
    return [item.strip() for word in words for item in word.split(",") if item.strip()]


def parse_names(words: list[str], flag: str) -> list[str] | dict[str, str] | None:
    if len(words) == 1 and words[0].startswith("{"):
        return parse_mapping(words[0], flag)
    if len(words) == 1 and words[0].startswith("["):
        try:
            return list(ast.literal_eval(words[0]))
        except (ValueError, SyntaxError, TypeError):
            raise OptionError(
                f'{flag} takes a list such as ["a", "b"], not {words[0]:.80}.'
            ) from None
    names = _comma_separated(words)
    pairs = [name.split("=", 1) for name in names if "=" in name]
    if pairs and len(pairs) < len(names):
        raise OptionError(f"{flag} takes either a name for each, or only OLD=NEW pairs.")
    return dict(pairs) or names or None


def _shapes(words: list[str]) -> dict[str, Any] | None:
    shapes: dict[str, Any] = {}
    for word in words:
        if word.startswith("{"):
            shapes |= parse_mapping(word, "--input-shapes")
            continue
        name, _, sizes = word.rpartition("=" if "=" in word else ":")
        if not name:
            raise OptionError(
                f"--input-shapes takes NAME=SIZES, as in image=1,3,h,w, not {word!r}."
            )
        listed = _comma_separated([sizes.strip("[]()")])
        if len(listed) == 1 and listed[0].replace("x", "").isdecimal():  # As in 1x3x640x640.
            listed = listed[0].split("x")
        shapes[name] = [
            int(size) if size.removeprefix("-").isdecimal() else size for size in listed
        ]
    return shapes or None
