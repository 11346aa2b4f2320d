"""The Paddle ops that work row by row. Their mappers get the padded tensors, and no count."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from p2o_ext.builder.value import Value
from p2o_ext.legalize.padding.axes import Padding, counts
from p2o_ext.lower.lowered_value import Operand

#: An op -> its operands that have a row for each row of its results.
_ROW_OPERANDS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(
        """affine_channel bicubic_interp bilinear_interp channel_shuffle conv2d conv2d_transpose
        conv3d conv3d_transpose depthwise_conv2d depthwise_conv2d_transpose fold group_norm
        instance_norm linear_interp max_pool2d_with_index nearest_interp pad3d pixel_shuffle
        pixel_unshuffle pool2d pool3d trilinear_interp unfold""".split(),
        (0,),
    ),
    **dict.fromkeys("psroi_pool roi_align roi_pool".split(), (1,)),
    "deformable_conv": (0, 1, 3),
    "grid_sample": (0, 1),
}


@dataclass(frozen=True)
class Rows:
    padding: Padding
    count: Value | None
    #: With zeros for their padding.
    operands: list[Operand]

    @classmethod
    def of(cls, p: Padding, op_name: str, operands: Sequence[Operand]) -> Rows | None:
        """None unless the op has such operands, and they are padded on the first axis alone."""
        given = {
            position: operand
            for position, operand in enumerate(operands)
            if position in _ROW_OPERANDS.get(op_name, ()) and isinstance(operand, Value)
        }
        if {axis for value in given.values() for axis in counts(value)} != {0}:
            return None
        rows = p.joint([p.axes(value)[0] for value in given.values()])
        whole = {i: p.resized(p.masked(value, 0), 0, rows.size) for i, value in given.items()}
        return cls(p, rows.count, [whole.get(i, operand) for i, operand in enumerate(operands)])

    def trimmed(self, result: Operand) -> Operand:
        return self.padding.wrap(result, {0: self.count}) if isinstance(result, Value) else result
