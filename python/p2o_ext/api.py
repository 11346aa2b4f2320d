"""The public functions."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path

from p2o_ext.conversion import convert
from p2o_ext.errors import ExportError
from p2o_ext.finish.serialize import Serialized
from p2o_ext.lower.rules import Rules
from p2o_ext.options import Options, PathArgument
from p2o_ext.read.model import open_model
from p2o_ext.results import Export
from p2o_ext.simplify import simplify


def export(
    model_dir: PathArgument,
    opset: int = 19,
    *,
    save_file: PathArgument,
    without: Iterable[str] = (),
) -> Export:
    options, rules = Options(opset, without=without), Rules()
    with tempfile.TemporaryDirectory() as scratch:
        saved = open_model(Path(model_dir), None, Path(scratch), rules.slot_order)
        warnings = simplify(saved.program)
        conversion = convert(saved, options, rules, Path(scratch))
        if conversion.blockers:
            lines = {
                f"{b.op}: {b.reason} (lowest opset: {b.lowest_opset})" for b in conversion.blockers
            }
            raise ExportError("\n".join(sorted(lines)))
        serialized = Serialized(conversion.model)
        serialized.check()
        with Path(save_file).open("wb") as file:
            file.writelines(serialized.single_file())
    return Export(Path(save_file), opset, (), (), conversion.ops, tuple(warnings))
