"""Check the candidates for one model, and time those that are right."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from p2o_ext.options import Options
from p2o_ext.source import open_source
from p2o_ext.verification.judge import Judge
from p2o_ext.verification.runtime import FLOAT32

from .files import File
from .models import Model
from .running import load, load_paddle
from .timing import Ratio, Times, take_turns

#: Times, or a word that says why there are none.
Results = dict[str, Times | str]
#: The title of a candidate whose outputs are padded, and are followed by their counts.
STATIC = "static shapes"


def right_ones(
    model: Model, candidates: Mapping[str, File], args: argparse.Namespace
) -> dict[str, Callable[[], object] | str]:
    """For each ONNX file or Paddle program, a function that runs it on the model's inputs.

    One that does not give Paddle's results, as `verify` judges them, gets a word instead.
    """
    with open_source(model.program, Options()) as source:
        program = source.saved.program
    judge = Judge(program, replace(FLOAT32, rtol=args.tolerance), faint=0)
    feed, expected = model.feed, model.expected()

    def check(title: str, file: Path) -> Callable[[], object] | str:
        try:
            is_onnx = file.suffix == ".onnx"
            run = (
                load(file, args.runtime, args.threads)
                if is_onnx
                else load_paddle(file, args.threads)
            )
            got = run(feed)
            if title == STATIC:
                got = [x[: len(theirs)] for theirs, x in zip(expected, got, strict=False)]
            checks = judge.outputs(program.output_names, expected, got)
        except ImportError:
            raise
        except Exception as error:
            print(f"{model.name}, {title}: {error!s:.200}", file=sys.stderr)
            return "fails"
        if wrong := [x.detail for x in checks if not x.ok]:
            print(f"{model.name}, {title}: {wrong[0]}", file=sys.stderr)
            return "wrong"
        return partial(run, feed)

    return {k: x if isinstance(x, str) else check(k, x) for k, x in candidates.items()}


def compare(model: Model, candidates: Mapping[str, File], args: argparse.Namespace) -> Results:
    checked = right_ones(model, candidates, args)
    runs = {title: run for title, run in checked.items() if callable(run)}
    return checked | (take_turns(runs, args.budget, args.threads) if runs else {})


def ratio(a: Times | str, b: Times | str) -> Ratio | str:
    return a if isinstance(a, str) else b if isinstance(b, str) else a / b


def conditions(args: argparse.Namespace) -> str:
    """For a table's name."""
    return f"{args.runtime}, {args.threads} thread{'s' * (args.threads > 1)}"


def verdicts(
    model: Model, candidates: Mapping[str, File], args: argparse.Namespace
) -> dict[str, str]:
    checked = right_ones(model, candidates, args)
    return {title: x if isinstance(x, str) else "right" for title, x in checked.items()}
