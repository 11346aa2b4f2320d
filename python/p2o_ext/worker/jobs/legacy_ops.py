"""Respell the legacy ops whose meaning Paddle 3's translation drops, or that it cannot read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from p2o_ext.worker.jobs.native import paddle_core

_BROADCASTING = (
    *(f"elementwise_{name}" for name in "add sub mul div max min pow mod floordiv".split()),
    *"equal not_equal less_than less_equal greater_than greater_equal".split(),
)
_REDUCTIONS = tuple(f"reduce_{name}" for name in "sum mean max min prod all any".split())
#: Ops that gained attributes in Paddle 3, which translation expects to find.
_GROWN = ("argsort", "cumprod", "repeat_interleave", "round", "thresholded_relu")
_SIGNIFICANT_BITS = {"FP16": 11, "BF16": 8, "FP32": 24, "FP64": 53}


def respell(program: Any) -> None:
    for number in range(program.num_blocks()):
        block = program.block(number)
        for index in reversed(range(block.op_size())):  # Inserting moves the later ops.
            site = _Site(block, index)
            kind = site.op.type()
            if kind in _RESPELLINGS:
                _RESPELLINGS[kind](site)
            if site.op.type() in _GROWN or kind.endswith("quantize_linear"):
                site.op.check_attrs()  # Fills in the defaults.


class _Site:
    """An op, and the means to compute new operands for it."""

    def __init__(self, block: Any, index: int) -> None:
        self.op, self._block, self._index = block.op(index), block, index

    def attribute(self, name: str, absent: Any = None) -> Any:
        return self.op.attr(name) if self.op.has_attr(name) else absent

    def operand(self, slot: str) -> Any:
        names = self.op.inputs().get(slot)
        return self._block.find_var_recursive(names[0].encode()) if names else None

    def compute(
        self,
        kind: str,
        inputs: dict[str, Any],
        shape: Sequence[int],
        dtype: Any,
        /,
        **attributes: Any,
    ) -> Any:
        """Inserts an op before this one, and returns its result."""
        result = self._block.var(f"p2o_ext.value.{self._block.id}.{self._block.op_size()}".encode())
        result.set_type(paddle_core().VarDesc.VarType.DENSE_TENSOR)
        result.set_dtype(dtype)
        result.set_shape(shape)
        op = self._block._insert_op(self._index)
        self._index += 1
        op.set_type(kind)
        for slot, var in inputs.items():
            op.set_input(slot, [var.name()] if var else [])
        op.set_output("Out", [result.name()])
        for name, value in attributes.items():
            typed = {"values": op._set_scalars_attr, "shape": op._set_int32s_attr}
            typed.get(name, op._set_attr)(name, value)
        op.check_attrs()
        return result

    def cast(self, x: Any, dtype: Any) -> Any:
        kinds = {"in_dtype": int(x.dtype()), "out_dtype": int(dtype)}
        return self.compute("cast", {"X": x}, x.shape(), dtype, **kinds)

    def become(self, kind: str, **inputs: Any) -> None:
        self.op.set_type(kind)
        for slot in self.op.inputs():
            self.op.remove_input(slot)
        for name in self.op.attr_names():
            self.op.remove_attr(name)
        for slot, var in inputs.items():
            self.op.set_input(slot, [var.name()])


def _broadcast_from_the_back(site: _Site) -> None:
    """`axis` says where the operand of lower rank starts. Translation heeds it only for some."""
    axis = site.attribute("axis", -1)
    if axis < 0:
        return
    slot, other = sorted("XY", key=lambda name: len(site.operand(name).shape()))
    x = site.operand(slot)
    rank, missing = len(x.shape()), len(site.operand(other).shape()) - len(x.shape()) - axis
    if missing > 0:
        shape, axes = [*x.shape(), *[1] * missing], list(range(rank, rank + missing))
        wider = site.compute("unsqueeze2", {"X": x}, shape, x.dtype(), axes=axes)
        site.op.set_input(slot, [wider.name()])
        site.op._set_int32_attr("axis", -1)


def _list_no_axes(site: _Site) -> None:
    """Up to Paddle 2.4, reducing everything is `reduce_all` beside a `dim` of [0]."""
    if site.attribute("reduce_all"):
        site.op._set_int32s_attr("dim", [])


def _raise_to_tensor(site: _Site) -> None:
    if exponent := site.operand("FactorTensor"):
        x = site.operand("X")
        site.become("elementwise_pow", X=x, Y=site.cast(exponent, x.dtype()))
        site.op._set_int32_attr("axis", -1)


def _round_halves_outward(site: _Site) -> None:
    """As Paddle 2 does, which wrote no `decimals`. Paddle 3 rounds halves to even."""
    x, core = site.operand("X"), paddle_core()
    bits = _SIGNIFICANT_BITS.get(x.dtype().name)
    if site.op.has_attr("decimals") or not bits:
        return
    # Adding the half itself would round the float just below it up to 1.
    below_half = core.Scalar(0.5 - math.ldexp(0.5, -bits))
    double, like_x = core.VarDesc.VarType.FP64, (x.shape(), x.dtype())
    step = site.compute(
        "assign_value", {}, [], double, values=[below_half], shape=[], dtype=int(double)
    )
    sign = site.compute("sign", {"X": x}, *like_x)
    step = site.compute(
        "elementwise_mul", {"X": sign, "Y": site.cast(step, x.dtype())}, *like_x, axis=-1
    )
    site.become("trunc", X=site.compute("elementwise_add", {"X": x, "Y": step}, *like_x, axis=-1))


def _cast_one_hot(site: _Site) -> None:
    types = paddle_core().VarDesc.VarType
    dtype = types(site.attribute("dtype", int(types.FP32)))
    if dtype != types.FP32:
        inputs = {slot: site.operand(slot) for slot in site.op.inputs()}
        depth = site.attribute("depth", -1)
        hot = site.compute(
            "one_hot_v2", inputs, [*inputs["X"].shape(), depth], types.FP32, depth=depth
        )
        site.become("cast", X=hot)
        site.op._set_int32_attr("in_dtype", int(types.FP32))
        site.op._set_int32_attr("out_dtype", int(dtype))


def _resize_as_second_version(site: _Site) -> None:
    """In the first, a scale gives only the output's size, and the sizes then give the step."""
    op, scale = site.op, site.attribute("scale", 0.0)
    if site.operand("OutSize") or site.operand("SizeTensor"):
        scale = 0.0
    elif site.operand("Scale") or not scale.is_integer():
        op.set_input("OutSize", [_scaled_sizes(site, scale).name()])
        scale = 0.0
    op.set_type(f"{op.type()}_v2")
    op.set_input("Scale", [])
    op.remove_attr("scale")
    op._set_float32s_attr("scale", [scale] * (len(site.operand("X").shape()) - 2) * (scale > 0))
    op.check_attrs()


def _scaled_sizes(site: _Site, scale: float) -> Any:
    x, types = site.operand("X"), paddle_core().VarDesc.VarType
    count, first = len(x.shape()) - 2, 1 if site.attribute("data_layout", "").endswith("C") else 2
    shape = site.compute("shape", {"Input": x}, [count + 2], types.INT32)
    span = {"axes": [0], "starts": [first], "ends": [first + count]}
    sizes = site.cast(
        site.compute("slice", {"Input": shape}, [count], types.INT32, **span), types.FP32
    )
    inputs = {"X": sizes, "ScaleTensor": site.operand("Scale")}
    return site.cast(site.compute("scale", inputs, [count], types.FP32, scale=scale), types.INT32)


def _flattened_from(site: _Site, x: Any, axis: int) -> Any:
    shape, span = [*x.shape()[:axis], -1], {"start_axis": axis, "stop_axis": -1}
    return site.compute("flatten_contiguous_range", {"X": x}, shape, x.dtype(), **span)


def _flatten_each_side(site: _Site) -> None:
    x, axis = site.operand("X"), site.attribute("axis", 1)
    if 0 < axis < len(x.shape()):
        site.become("flatten_contiguous_range", X=_flattened_from(site, x, axis))
        site.op._set_int32_attr("start_axis", 0)
        site.op._set_int32_attr("stop_axis", axis - 1)


def _multiply_flattened(site: _Site) -> None:
    """Translation reshapes by the saved sizes, and throws when two of them are unknown."""
    x, y, axis = site.operand("X"), site.operand("Y"), site.attribute("x_num_col_dims", 1)
    if len(y.shape()) == 2:
        site.become("matmul_v2", X=_flattened_from(site, x, axis), Y=y)
        site.op.check_attrs()


def _expand_as_tile(site: _Site) -> None:
    op, slots = (
        site.op,
        {"ExpandTimes": "RepeatTimes", "expand_times_tensor": "repeat_times_tensor"},
    )
    op.set_type("tile")
    for old, names in op.inputs().items():
        op.remove_input(old)
        op.set_input(slots.get(old, old), names)
    op._set_int32s_attr("repeat_times", site.attribute("expand_times", []))


def _copy_array_by_slicing(site: _Site) -> None:
    """Branches that append to a list assign it, and translation takes only a tensor there."""
    source = site.operand("X")
    if source and source.type() == paddle_core().VarDesc.VarType.DENSE_TENSOR_ARRAY:
        site.op.remove_input("X")
        site.op.set_type("slice")
        site.op.set_input("Input", [source.name()])
        for name, number in (("axes", 0), ("starts", 0), ("ends", 2**31 - 1)):
            site.op._set_int32s_attr(name, [number])


def _renamed(kind: str) -> Callable[[_Site], None]:
    def rename(site: _Site) -> None:
        site.op.set_type(kind)
        site.op.check_attrs()

    return rename


_RESPELLINGS: dict[str, Callable[[_Site], None]] = {
    **dict.fromkeys(_BROADCASTING, _broadcast_from_the_back),
    **dict.fromkeys(_REDUCTIONS, _list_no_axes),
    **{
        f"{mode}_interp": _resize_as_second_version
        for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    },
    "assign": _copy_array_by_slicing,
    "pow": _raise_to_tensor,
    "round": _round_halves_outward,
    "one_hot_v2": _cast_one_hot,
    "expand": _expand_as_tile,
    "mul": _multiply_flattened,
    "flatten2": _flatten_each_side,
    "fill_zeros_like": _renamed("fill_any_like"),
    "top_k": _renamed("top_k_v2"),
    "reshape": _renamed("reshape2"),
    "transpose": _renamed("transpose2"),
}
