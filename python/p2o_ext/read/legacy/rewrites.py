"""What the table of legacy ops cannot say. Its `rewrite` keys name these functions."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from onnx_ir import DataType

from p2o_ext.errors import quoted
from p2o_ext.program import ArrayType, Op, TensorType, Var
from p2o_ext.read import dtypes
from p2o_ext.read.legacy.builder import fits_double
from p2o_ext.read.legacy.op_translator import (
    UNDEFINED_DTYPE,
    NotUnderstood,
    OpTranslator,
    not_known,
)
from p2o_ext.read.versions import (
    PADDLE_2_1_1,
    PADDLE_2_2,
    PADDLE_2_6,
    PADDLE_3,
    PADDLE_3_1,
    PADDLE_3_1_1,
    PADDLE_3_3,
    swaps_trace_axes,
)

Rewrite = Callable[[OpTranslator], None]
REWRITES: dict[str, Rewrite] = {}
_SPATIAL_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def rewrite(function: Rewrite) -> Rewrite:
    REWRITES[function.__name__] = function
    return function


def _declared(var: Var | None) -> TensorType:
    if var is None or not isinstance(var.type, TensorType):
        raise NotUnderstood("the file does not declare its operand as a tensor")
    return var.type


def _emit_several(
    op: OpTranslator, name: str, count: int, *operands: Var | None, **attributes: Any
) -> list[Var]:
    results = [op.builder.value() for _ in range(count)]
    return op.builder.add(Op(name, list(operands), results, attributes)).results


# Arithmetic


@rewrite
def broadcast_from_axis(op: OpTranslator) -> None:
    """`axis` says where the operand of lower rank starts."""
    if (axis := op.attributes.pop("axis")) != -1:
        aligned = _emit_several(op, "align_at_axis", 2, *op.operands, axis=axis)
        op.operands = list(aligned)


@rewrite
def equality(op: OpTranslator) -> None:
    """Floats that are less than 1e-8 apart used to be equal."""
    types = [var.type for var in op.operands if var and isinstance(var.type, TensorType)]
    are_whole = types and not any(declared.dtype.is_floating_point() for declared in types)
    broadcast_from_axis(op)
    if op.builder.version < PADDLE_3_1 and not are_whole:
        op.name = op.name.replace("equal", "nearly_equal")


@rewrite
def tolerances_in_text(op: OpTranslator) -> None:
    for position, name in enumerate(("rtol", "atol"), 2):
        text = op.attributes.pop(name)
        try:
            op.operands[position] = op.operands[position] or op.builder.constant(float(text))
        except ValueError:
            raise not_known(name, text) from None


@rewrite
def power(op: OpTranslator) -> None:
    if exponent := op.operands.pop():
        dtype = dtypes.NAME[_declared(op.operands[0]).dtype]
        number = op.builder.emit("reshape", exponent, op.builder.constant([]))
        op.become("elementwise_pow", op.operands[0], op.builder.emit("cast", number, dtype=dtype))


@rewrite
def round_halves(op: OpTranslator) -> None:
    """A build that records no version is Paddle 3 if it writes `decimals`."""
    is_new_build = not op.builder.version and "decimals" in op.stored.attributes
    if op.builder.version < PADDLE_3_1 and not is_new_build:
        op.name = "round_halves_away"


@rewrite
def reduce_axes(op: OpTranslator) -> None:
    """Up to Paddle 2.4, reducing everything is `reduce_all` beside a `dim` of [0]."""
    if not op.attributes.pop("reduce_all"):
        return
    if "axis" in op.attributes:
        op.attributes["axis"] = []
    else:
        op.operands[1] = op.builder.constant([])


@rewrite
def sum_axes(op: OpTranslator) -> None:
    """A sum of int32 used to stay int32."""
    reduce_axes(op)
    is_int32 = isinstance(op.result_type, TensorType) and op.result_type.dtype == DataType.INT32
    if is_int32 and op.attributes["dtype"] == UNDEFINED_DTYPE and op.builder.version < PADDLE_2_6:
        op.attributes["dtype"] = "int32"


@rewrite
def scaled_matmul(op: OpTranslator) -> None:
    if (alpha := op.attributes.pop("alpha")) != 1:
        op.then("scale", op.builder.constant(alpha), bias=0.0, bias_after_scale=True)


@rewrite
def fully_connected(op: OpTranslator) -> None:
    op.attributes["y_num_col_dims"] = 1
    if bias := op.operands.pop():
        op.then("add", op.builder.emit("flatten", bias, start_axis=0, stop_axis=-1))
    if (activation := op.attributes.pop("activation_type")) == "relu":
        op.then("relu")
    elif activation:
        raise not_known("activation_type", activation)


@rewrite
def trace(op: OpTranslator) -> None:
    if op.name == "trace" and op.builder.version < PADDLE_3_1:
        rank = len(_declared(op.operands[0]).shape)
        op.attributes["offset"] *= -1 if swaps_trace_axes(op.attributes, rank) else 1


@rewrite
def dot(op: OpTranslator) -> None:
    """It used to keep the last axis."""
    rank = len(_declared(op.operands[0]).shape)
    if isinstance(op.result_type, TensorType) and len(op.result_type.shape) == rank:
        op.then("unsqueeze", op.builder.constant([-1]))


# Activations and layers


def _dropped_by_paddle(op: OpTranslator, **usual: float) -> dict[str, float] | None:
    """Unusual values of attributes that Paddle heeded before 2.6, if the file is that old.

    An own build, whose version is 0, is: no later Paddle has a function that sets them.
    """
    given = {name: op.attributes.pop(name) for name in usual}
    if given == usual or op.builder.version >= PADDLE_2_6:
        return None
    if op.builder.has_version:
        return given
    op.builder.notes.append(
        f"{op.stored.type} at {quoted(op.target.name)} has the attributes {given}, which Paddle "
        "2.6 and later ignore. The file does not say which Paddle saved it, so the export ignores "
        "them too. Compare it with the Paddle that you run the model in."
    )
    return None


@rewrite
def relu6(op: OpTranslator) -> None:
    if given := _dropped_by_paddle(op, threshold=6):
        op.become("hardtanh", *op.operands, t_min=0.0, t_max=given["threshold"])


def _affine(op: OpTranslator, x: Var | None, factor: float, bias: float = 0.0) -> Var:
    emit, constant = op.builder.emit, op.builder.constant
    return emit("scale", x, constant(factor), bias=bias, bias_after_scale=True)


@rewrite
def swish(op: OpTranslator) -> None:
    if given := _dropped_by_paddle(op, beta=1):
        [x] = op.operands
        op.become("sigmoid", _affine(op, x, given["beta"]))
        op.then("multiply", x)


@rewrite
def hard_swish(op: OpTranslator) -> None:
    if given := _dropped_by_paddle(op, threshold=6, scale=6, offset=3):
        [x] = op.operands
        if not given["scale"]:
            raise not_known("scale", 0)
        shifted = _affine(op, x, 1.0, given["offset"])
        op.become("hardtanh", shifted, t_min=0.0, t_max=given["threshold"])
        op.then("multiply", _affine(op, x, 1 / given["scale"]))


@rewrite
def hard_shrink(op: OpTranslator) -> None:
    if op.builder.version < PADDLE_3_1_1:
        op.name = "hardshrink_exclusive"


@rewrite
def soft_relu(op: OpTranslator) -> None:
    bound = op.attributes["threshold"]
    clipped = op.builder.emit("hardtanh", *op.operands, t_min=-bound, t_max=bound)
    op.become("softplus", clipped, beta=1.0, threshold=20.0)


@rewrite
def flash_attn(op: OpTranslator) -> None:
    if op.builder.version < PADDLE_3:
        op.attributes["aligns_first"] = True


@rewrite
def column_of_ids(op: OpTranslator) -> None:
    """Each id stands alone on a last axis, which the result does not have."""
    op.operands[0] = op.builder.emit("flatten", op.operands[0], start_axis=-2, stop_axis=-1)


def _scaled_sizes(op: OpTranslator, scales: list[float]) -> Var:
    x, _, _, given = op.operands
    attributes = {"scale": scales, "data_format": op.attributes["data_format"]}
    return op.builder.emit("scaled_sizes", x, given, **attributes)


@rewrite
def resize(op: OpTranslator) -> None:
    """Before Paddle 3.3, a size is multiplied by its scale in float32, where 10 * 0.7 is 7."""
    _, size, size_list, given = op.operands
    scales = op.attributes["scale"]
    is_exact = not given and all(scale * 64 % 1 == 0 for scale in scales)
    if not (size or size_list or is_exact) and op.builder.version < PADDLE_3_3:
        op.operands[1] = _scaled_sizes(op, scales)


@rewrite
def resize_by_sizes(op: OpTranslator) -> None:
    """In the op's first version, a scale gives only the sizes, and the sizes give the step."""
    _, size, size_list, given = op.operands
    scale, op.attributes["scale"] = op.attributes["scale"], []
    if size or size_list:
        pass
    elif given or (scale > 0 and scale % 1):
        op.operands[1] = _scaled_sizes(op, [scale])
    elif scale > 0:
        op.attributes["scale"] = [scale] * _SPATIAL_AXES.get(op.name.split("_")[0], 2)
    op.operands[3] = None


@rewrite
def pad2d(op: OpTranslator) -> None:
    """Its paddings are top, bottom, left, right. pad3d's start with the last axis."""
    (x, given), emit, constant = op.operands, op.builder.emit, op.builder.constant
    pads, mode, fill, layout = (
        op.attributes[k] for k in "paddings mode pad_value data_format".split()
    )
    if layout not in ("NCHW", "NHWC"):
        raise not_known("data_format", layout)
    if not given and (len(pads) != 4 or not all(isinstance(size, int) for size in pads)):
        raise not_known("paddings", pads)
    if not given and mode == "constant":
        pairs = [0, 0, 0, 0, *pads] if layout == "NCHW" else [0, 0, *pads, 0, 0]
        return op.become("pad", x, constant(fill), paddings=pairs)
    if given:
        whole = emit("cast", given, dtype="int64")
        swapped = emit("index_select", whole, constant([2, 3, 0, 1]), axis=0)
        amounts = emit("concat", op.builder.combine([swapped, constant([0, 0])]), constant(0))
    else:
        amounts = constant([*pads[2:], *pads[:2], 0, 0])
    depth = constant([layout.index("H")])
    op.become(
        "pad3d",
        emit("unsqueeze", x, depth),
        amounts,
        mode="replicate" if mode == "edge" else mode,
        pad_value=fill,
        data_format=layout.replace("H", "DH"),
    )
    return op.then("squeeze", depth)


# Quantisation


@rewrite
def levels_of_bits(op: OpTranslator) -> None:
    """Paddle 3 writes the highest level, and Paddle 2 takes it from the bit length."""
    if "qmax" not in op.stored.attributes:
        if not 2 <= (bits := op.attributes["bit_length"]) <= 16:
            raise not_known("bit_length", bits)
        op.attributes["qmax"] = 2 ** (bits - 1) - 1


@rewrite
def saved_channel_scales(op: OpTranslator) -> None:
    """With is_test, the op reads its scales from the weight that is named as its output."""
    saved = op.stored.outputs.get("OutScale", [])
    if op.attributes["is_test"] and len(saved) == 1 and saved[0].is_weight:
        op.operands.append(op.builder.read(saved[0]))
        op.name, op.attributes["only_observer"] = "quantize_linear", False
        levels_of_bits(op)
        op.outputs[1] = "~OutScale"


# Making tensors


@rewrite
def number_in_text(op: OpTranslator) -> None:
    """`value` is only a float32, or absent. Where there is a `str_value`, Paddle reads that."""
    if not (text := op.attributes.pop("str_value")):
        return
    try:
        number = float(text)
    except ValueError:
        raise not_known("str_value", text) from None
    # Paddle 2 reads an integer as a double too, but no int64 holds the double nearest the largest.
    is_exact = op.builder.version >= PADDLE_3 or number == 2**63
    if is_exact and op.attributes["dtype"] == "int64" and re.fullmatch(r"-?[0-9]{16,19}", text):
        number = max(min(int(text), 2**63 - 1), -(2**63))
    op.attributes["value"] = number


@rewrite
def fill_constant(op: OpTranslator) -> None:
    number_in_text(op)
    (value, shape), numbers, constant = op.operands, op.attributes, op.builder.constant
    op.operands = []
    if value or shape or not fits_double(numbers["value"]):
        if not shape and not all(isinstance(size, int) for size in numbers["shape"]):
            raise not_known("shape", numbers["shape"])
        operands = value or constant(numbers["value"]), shape or constant(numbers["shape"])
        op.become("full_with_tensor", *operands, dtype=numbers["dtype"])


@rewrite
def listed_values(op: OpTranslator) -> None:
    """There used to be an attribute for each dtype."""
    lists = [op.attributes.pop(name) for name in list(op.attributes) if name.endswith("values")]
    filled = list(filter(None, lists))
    if any(other != filled[0] for other in filled[1:]):
        raise NotUnderstood("it lists values of several dtypes")
    op.attributes["values"] = filled[0] if filled else []


@rewrite
def dtype_of_start(op: OpTranslator) -> None:
    if op.attributes["dtype"] == UNDEFINED_DTYPE:
        op.attributes["dtype"] = dtypes.NAME[_declared(op.operands[0]).dtype]


@rewrite
def index_dtype(op: OpTranslator) -> None:
    if op.attributes["dtype"] == UNDEFINED_DTYPE:
        op.attributes["dtype"] = "int64"


@rewrite
def out_dtype(op: OpTranslator) -> None:
    op.attributes["out_dtype"] = op.attributes.pop("dtype")


@rewrite
def one_hot(op: OpTranslator) -> None:
    if op.stored.type == "one_hot":
        column_of_ids(op)
    if (dtype := op.attributes.pop("dtype")) != "float32":
        op.then("cast", dtype=dtype)


# Rearranging and indexing


@rewrite
def copy(op: OpTranslator) -> None:
    """A variable that is assigned to several times is declared as only one of its values."""
    source = op.operands[0]
    op.result_type = (source and source.type) or op.result_type


@rewrite
def split(op: OpTranslator) -> None:
    if (count := op.attributes.pop("num")) > 0:
        op.become("split_with_num", op.operands[0], op.operands[2], num=count)


@rewrite
def repeat_interleave(op: OpTranslator) -> None:
    if op.operands[1]:
        op.name = "repeat_interleave_with_tensor_index"
        del op.attributes["repeats"]
    else:
        del op.operands[1]


@rewrite
def triangle(op: OpTranslator) -> None:
    op.name = "tril" if op.attributes.pop("lower") else "triu"


@rewrite
def crop_like(op: OpTranslator) -> None:
    if model := op.operands.pop():
        op.operands[1] = op.builder.emit("shape", model)


@rewrite
def slice_tensor_or_array(op: OpTranslator) -> None:
    source, starts, ends = op.operands
    if not (source and isinstance(source.type, ArrayType)):
        op.reduces = bool(op.attributes["decrease_axis"])
    elif isinstance(op.result_type, ArrayType):
        op.become("slice_array", source, starts, ends)
    else:
        op.become("slice_array_dense", source, starts)


def _slicing_rule(op: OpTranslator) -> str:
    """Backward steps used to be counted from the end. The change came between 2.1.1 and 2.2."""
    if op.stored.type != "strided_slice" or op.builder.version >= PADDLE_2_2:
        return op.stored.type
    return "from_end" if 0 < op.builder.version <= PADDLE_2_1_1 else "from_either"


def _python_bounds(op: OpTranslator, dropped: list[int]) -> None:
    """The last three operands are starts, ends and steps."""
    steps = op.builder.constants.get(op.operands[-1])
    is_forward = isinstance(steps, list) and all(step > 0 for step in steps)
    is_old = op.builder.version < PADDLE_3 and not is_forward
    if is_old or dropped:
        op.operands[-3:] = _emit_several(
            op,
            "python_bounds",
            3,
            op.operands[0],
            *op.operands[-3:],
            axes=op.attributes["axes"],
            decrease_axis=dropped,
            rule=_slicing_rule(op) if is_old else "python",
        )


@rewrite
def strided_slice(op: OpTranslator) -> None:
    dropped, constant = op.attributes.pop("decrease_axis"), op.builder.constant
    _python_bounds(op, dropped)
    if dropped:
        op.reduces = True
        bounds = constant([0] * len(dropped)), constant([1] * len(dropped))
        op.then("slice", *bounds, axes=dropped, decrease_axis=dropped, infer_flags=[])


@rewrite
def set_value(op: OpTranslator) -> None:
    listed_values(op)
    if op.builder.constants.get(op.operands[-1]) == []:  # Paddle 2.0 had no steps.
        count = len(axes) if isinstance(axes := op.attributes["axes"], list) else 0
        op.operands[-1] = op.builder.constant([1] * count)
    _python_bounds(op, [])
    if op.operands[1]:
        op.name = "set_value_with_tensor"
        del op.attributes["values"], op.attributes["shape"]
    else:
        del op.operands[1]


# Arrays and branches


@rewrite
def array_write(op: OpTranslator) -> None:
    op.operands.insert(0, op.builder.read(op.target))


@rewrite
def select_input(op: OpTranslator) -> None:
    op.operands[1:] = map(op.builder.read, op.stored.inputs["X"])
