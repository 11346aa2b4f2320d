"""Read and rewrite a model's constants without keeping the large ones in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array, Value


def contents(constant: ir.Value) -> Array:
    assert constant.const_value is not None
    return constant.const_value.numpy()


def is_weight(value: ir.Value) -> bool:
    return isinstance(value, Value) and value.is_weight


def new_constant(tensor: ir.TensorProtocol, name: str | None, weight: bool) -> Value:
    """collect_initializers() registers it, and makes its name unique."""
    value = Value(tensor.dtype, tuple(tensor.shape.numpy()), name)
    value.shape, value.const_value, value.is_weight = ir.Shape(value.dims or ()), tensor, weight
    value.varies = False
    if not isinstance(tensor, ir.LazyTensor):
        value.const_array = tensor.numpy()
    return value


def rewritten(
    constant: ir.Value,
    dtype: ir.DataType,
    change: Callable[[Array], Array],
    shape: Sequence[int] | None = None,
) -> Value:
    """A new constant, by default of the same shape. One on disk stays there until it is read."""
    source = constant.const_value
    assert source is not None

    def compute() -> ir.TensorProtocol:
        return ir.tensor(np.asarray(change(source.numpy()), dtype.numpy(), order="C"))

    is_lazy = isinstance(source, ir.LazyTensor)
    sizes = ir.Shape(source.shape.numpy() if shape is None else shape)
    tensor = ir.LazyTensor(compute, dtype, sizes) if is_lazy else compute()
    return new_constant(tensor, constant.name, is_weight(constant))
