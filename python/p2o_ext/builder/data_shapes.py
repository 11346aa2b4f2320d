"""Tell which nodes give a result whose shape depends on the contents of the model's inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from p2o_ext.builder.value import Value

#: An op type -> the inputs whose contents set the shape of its result.
_SIZE_OPERANDS = {
    **dict.fromkeys("ConstantOfShape NonZero Unique".split(), (0,)),
    **dict.fromkeys(
        """AffineGrid CenterCropPad Col2Im Compress Expand OneHot Pad ReduceMax ReduceMean ReduceMin
        ReduceProd ReduceSum Reshape Split Squeeze Tile TopK Unsqueeze Upsample""".split(),
        (1,),
    ),
    "MaxUnpool": (2,),
    "NonMaxSuppression": (0, 1),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}


def shape_depends_on_data(
    op_type: str, inputs: Sequence[Value | None], varies: Callable[[Value], bool]
) -> bool:
    positions = _SIZE_OPERANDS.get(op_type, ())
    return any(value and varies(value) for i, value in enumerate(inputs) if i in positions)


def no_padded_form(op_type: str) -> str:
    return f"with static_shapes, this ONNX {op_type} has no form for sizes that depend on the data"
