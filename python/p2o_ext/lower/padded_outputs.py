"""Give a padded value the form in which the model returns it: a tensor and a count."""

from __future__ import annotations

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.value import Value
from p2o_ext.legalize.padding.axes import Padding, counts, data
from p2o_ext.program import Op, TensorType, Var

_NMS_OPS = ("matrix_nms", "multiclass_nms")


def count_name(output: str) -> str:
    return f"{output}_count"


def as_outputs(p: Padding, value: Value, var: Var) -> tuple[Value, Value]:
    """The padding is zeros, but for the label -1 in the rows of an NMS."""
    if set(counts(value)) != {0}:
        raise Unsupported(
            "with static_shapes, only an output's first axis may have a size that depends on the "
            "data; return it transposed or flattened"
        )
    tensor, real = p.masked(value, 0), p.is_real(value)
    width = (value.dims or ())[-1]
    if real and value.rank == 2 and value.dtype.is_floating_point() and width in _nms_widths(var):
        row = np.zeros(int(width), value.dtype.numpy())
        row[0] = -1
        tensor = p.b.where(real, data(value), p.g.constant(row))
    return tensor, p.b.cast(counts(value)[0], DataType.INT32)


def _nms_widths(output: Var) -> set[int | None]:
    """Of the rows of each NMS from which the output derives."""
    seen: set[Op] = set()
    waiting = [output]
    while waiting:
        if (op := waiting.pop().producer) and op not in seen:
            seen.add(op)
            waiting += op.reads()
    types = [op.results[0].type for op in seen if op.name.startswith(_NMS_OPS)]
    return {rows.shape[-1] for rows in types if isinstance(rows, TensorType) and rows.shape}
