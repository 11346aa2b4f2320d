"""The flags of an export. Each follows from its option's declaration in options.py."""

from __future__ import annotations

import argparse
import ast
import json
from collections.abc import Callable, Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from p2o_ext import options
from p2o_ext.errors import OptionError
from p2o_ext.targets.profile import runtimes


def add_flags(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    for option in fields(options.Options):
        if option.name not in names or not option.metadata["summary"]:
            continue
        check, flag = option.metadata["check"], _flag(option.name)
        settings = _LIST if check in _LIST_PARSERS else _SETTINGS.get(check, {})
        if check is options.as_flag:
            is_negatable = option.default is not False
            settings = {"action": argparse.BooleanOptionalAction if is_negatable else "store_true"}
        if option.metadata["metavar"]:
            settings = {**settings, "metavar": option.metadata["metavar"]}
        parser.add_argument(
            *["-o"] * (option.name == "save_file"),
            flag,
            default=argparse.SUPPRESS,
            help=option.metadata["summary"] % {"runtimes": ", ".join(runtimes())},
            **settings,
        )


def chosen_options(args: argparse.Namespace) -> dict[str, Any]:
    """As the keywords of export()."""
    chosen = {}
    for option in fields(options.Options):
        if hasattr(args, option.name):
            value, parse = getattr(args, option.name), _LIST_PARSERS.get(option.metadata["check"])
            chosen[option.name] = parse(value, _flag(option.name)) if parse else value
    return chosen


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _opset(text: str) -> int | str:
    try:
        return text if text == "lowest" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number or lowest, not {text!r}") from None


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


_LIST = {"nargs": "+", "action": "extend"}
#: An option's check -> how argparse reads its flag.
_SETTINGS: dict[object, dict[str, Any]] = {
    options.as_opset: {"type": _opset},
    options.as_positive: {"type": float},
    options.as_flag_or_path: {"nargs": "?", "const": True},
}
#: An option's check -> how the words of its flag, and the flag's name, give its value.
_LIST_PARSERS: dict[object, Callable[[list[str], str], Any]] = {
    options.as_op_types: lambda words, _: _comma_separated(words),
    options.as_names: parse_names,
    options.as_shapes: lambda words, _: _shapes(words),
    options.as_samples: lambda words, _: words,
    options.as_texts: lambda words, _: dict(map(_metadata_entry, words)),
}
