"""Job: translate a legacy program into a model.json."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from p2o_ext.worker.jobs import legacy_numbers, legacy_ops
from p2o_ext.worker.jobs.native import paddle_core

#: The first size of the extra output that marks a stand-in; read/legacy.py describes those.
_MARKER = 1_904_211_377
#: Ops that Paddle has dropped, and whose name now belongs to their successor.
_RENAMED = {"generate_proposals": "generate_proposals_v1"}
_UNKNOWN_OP = re.compile(r"Op (\S+) should have corresponding OpInfo")
_BOOKKEEPING = re.compile(r"op_(role|role_var|namescope|device|callstack)|with_quant_attr")


def run(source: str, target: str) -> dict[str, Any]:
    core = paddle_core()
    legacy = core.ProgramDesc(Path(source).read_bytes())
    legacy_numbers.respell(legacy)
    legacy_ops.respell(legacy)
    blocks = [legacy.block(index) for index in range(legacy.num_blocks())]
    dense = core.VarDesc.VarType.DENSE_TENSOR
    variables = [var for block in blocks for var in block.all_vars()]
    weights = [var.name() for var in variables if var.persistable() and var.type() == dense]

    stand_ins: list[dict[str, Any]] = []
    while True:
        try:
            program = _translate(legacy)
            break
        except Exception as error:
            unknown = _UNKNOWN_OP.search(str(error))
            if not unknown or not _replace_by_stand_ins(blocks, unknown[1], stand_ins):
                raise
    core.serialize_pir_program(program, target)
    return {"weights": weights, "stand_ins": stand_ins, "marker": _MARKER}


def _translate(legacy: Any) -> Any:
    """A legacy file has no layer names, so each op's output name takes that place."""
    if legacy.num_blocks() > 1:  # Paddle cannot list the values of nested blocks.
        return paddle_core().pir.translate_to_pir(legacy)
    program, values = paddle_core().pir.translate_to_pir_with_param_map(legacy)
    for name in sorted(values, reverse=True):
        for value in values[name]:
            op = value.get_defining_op()
            if op is not None and op.name().startswith("pd_op."):
                op.set_str_attr("struct_name", name.lstrip("/"))
    return program


def _replace_by_stand_ins(blocks: list[Any], op_type: str, stand_ins: list[dict[str, Any]]) -> bool:
    """Translation throws on an op whose library is not loaded, but keeps a meshgrid's types."""
    ops = [(block, block.op(index)) for block in blocks for index in range(block.op_size())]
    unknown = [(block, op) for block, op in ops if op.type() == op_type != "meshgrid"]
    for block, op in unknown:
        inputs, outputs = op.inputs(), op.outputs()
        attributes = {name: op.attr(name) for name in sorted(op.attr_names())}
        marker = block.var(f"p2o_ext.marker.{len(stand_ins)}".encode())
        marker.set_type(paddle_core().VarDesc.VarType.DENSE_TENSOR)
        marker.set_dtype(paddle_core().VarDesc.VarType.FP32)
        marker.set_shape([_MARKER, len(stand_ins)])
        stand_ins.append(
            {
                "type": _RENAMED.get(op_type, op_type),
                "inputs": {slot: len(names) for slot, names in inputs.items()},
                "outputs": {slot: len(names) for slot, names in outputs.items()},
                "attributes": {
                    name: value if isinstance(value, int | float | str | list) else str(value)
                    for name, value in attributes.items()
                    if not _BOOKKEEPING.fullmatch(name)
                },
            }
        )
        for slot in inputs:
            op.remove_input(slot)
        for slot in outputs:
            op.remove_output(slot)
        for name in attributes:
            op.remove_attr(name)
        op.set_type("meshgrid")
        op.set_input("X", [name for names in inputs.values() for name in names])
        op.set_output(
            "Out", [*(name for names in outputs.values() for name in names), marker.name()]
        )
    return bool(unknown)
