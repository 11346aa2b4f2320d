"""Read the ProgramDesc of Paddle 1 and 2 (model.pdmodel, __model__) as a Program of PIR's ops."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from p2o_ext.errors import ExportError, quoted
from p2o_ext.program import Program, TensorType
from p2o_ext.read import pir, refusals
from p2o_ext.read.legacy.blocks import BlockReader
from p2o_ext.read.legacy.builder import ProgramBuilder
from p2o_ext.read.legacy.stored import StoredOp, Variable, decode
from p2o_ext.read.legacy.unlisted import SlotOrder
from p2o_ext.read.state import refuse_kept_state

__all__ = ["LegacyModel", "SlotOrder", "read"]


@dataclass(frozen=True)
class LegacyModel:
    program: Program
    #: Of all that were saved, whether or not an op reads them.
    weight_names: list[str]
    notes: list[str]


def read(path: Path, slot_order: SlotOrder) -> LegacyModel:
    stored = decode(path)
    feeds = [op.outputs.get("Out", []) for op in _in_column_order(path, stored.ops, "feed")]
    fetches = [op.inputs.get("X", []) for op in _in_column_order(path, stored.ops, "fetch")]
    if not fetches:
        raise ExportError(
            f"{path} has no outputs, so it is not an inference model. Save the model with "
            "paddle.jit.save or paddle.static.save_inference_model."
        )
    if any(len(named) != 1 or not named[0].name for named in (*feeds, *fetches)):
        raise refusals.damaged(path, "an input or output has no name")
    inputs, outputs = list(dict.fromkeys(v for [v] in feeds)), [v for [v] in fetches]

    builder = ProgramBuilder(stored.version, stored.has_version)
    body = builder.block
    reassigned = {v for op in stored.ops if op.body or op.type == "assign" for v in op.writes}
    for variable in inputs:
        declared = _input_type(path, variable)
        if variable in reassigned:  # The file declares the shape of a later value.
            declared = TensorType(declared.dtype, (None,) * len(declared.shape))
        builder.held[variable] = builder.value(declared, variable.name)
        body.arguments.append(builder.held[variable])
    ops = [op for op in stored.ops if op.type not in ("feed", "fetch")]
    BlockReader(builder, slot_order).add_ops(ops)
    body.yields = list(map(builder.read, outputs))
    final = set(builder.held.values())
    for var in (var for op in body.ops for var in op.results if var not in final):
        var.name = ""  # A later op overwrites its variable.

    input_names, output_names = [v.name for v in inputs], [v.name for v in outputs]
    program = Program(pir.NEWEST_VERSION, body, input_names, output_names, builder.parameters)
    refuse_kept_state(program, builder.last_values())
    notes = list(dict.fromkeys(builder.notes))
    return LegacyModel(program, [weight.name for weight in stored.weights], notes)


def _in_column_order(path: Path, ops: list[StoredOp], kind: str) -> list[StoredOp]:
    """A program that was loaded and saved again can have each column twice. The last counts."""
    columns: dict[int, StoredOp] = {}
    for op in ops:
        if op.type == kind:
            if not isinstance(column := op.attributes.get("col"), int):
                raise refusals.damaged(path, f"a {kind} op has no column")
            columns[column] = op
    if sorted(columns) != list(range(len(columns))) and kind == "fetch":
        raise refusals.damaged(path, "an output is missing")
    return [columns[column] for column in sorted(columns)]


def _input_type(path: Path, variable: Variable) -> TensorType:
    if not isinstance(variable.type, TensorType):
        raise ExportError(
            f"{path} has the input {quoted(variable.name)}, which is not a dense tensor of a known "
            "dtype. Save the model so that it takes numbers, or copy it again if it is damaged."
        )
    return variable.type
