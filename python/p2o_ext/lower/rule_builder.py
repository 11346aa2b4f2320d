"""Run a user's rule. It sees only this small face of the emitter, so the rest is free to change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike

from p2o_ext._core import Unsupported
from p2o_ext.builder import inference
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Array, Value
from p2o_ext.lower.lowered_value import Operand
from p2o_ext.lower.rules import Rule
from p2o_ext.program import ListType, Op, TensorType, Type
from p2o_ext.targets.schemas import schema

_STANDARD_DOMAINS = ("", "ai.onnx")


class BrokenRule(Exception):
    """A rule failed in a way that no lower rung should hide."""


def _operators(op_type: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """For the value on the left, and on the right."""
    return (
        lambda self, other: self._builder.op(op_type, self, other),
        lambda self, other: self._builder.op(op_type, other, self),
    )


class RuleValue:
    """A tensor in the graph."""

    def __init__(self, builder: RuleBuilder, value: Value) -> None:
        self._builder, self._value = builder, value

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype.numpy()

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """None for a size, or a rank, that is known only at run time."""
        dims = self._value.dims
        return None if dims is None else tuple(n if isinstance(n, int) else None for n in dims)

    @property
    def constant(self) -> Array | None:
        """The contents, if they are known at export time."""
        contents = self._value.contents()
        return None if contents is None else contents.copy()

    def __repr__(self) -> str:
        return f"<{self.dtype} tensor of shape {self.shape}>"

    __array_ufunc__ = None  # So that `array * value` comes here instead of looping.

    __add__, __radd__ = _operators("Add")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __truediv__, __rtruediv__ = _operators("Div")


class RuleBuilder:
    """The `g` of a rule."""

    def __init__(self, emitter: Emitter, result_types: Sequence[TensorType]) -> None:
        self._emitter, self._result_types = emitter, result_types

    @property
    def opset(self) -> int:
        return self._emitter.opset

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> RuleValue:
        """Without `dtype`, Python floats become float32 and Python integers int64."""
        array = np.asarray(value, dtype)
        if dtype is None and array.dtype == np.float64 and not hasattr(value, "dtype"):
            array = array.astype(np.float32)
        return RuleValue(self, self._emitter.constant(array))

    def op(
        self, type: str, *inputs: Any, domain: str = "", outputs: int = 1, **attributes: Any
    ) -> Any:
        """Add a node. Returns its output, or a tuple of them if `outputs` is above 1."""
        if "::" in type:
            domain, _, type = type.rpartition("::")
        is_standard = domain in _STANDARD_DOMAINS
        values = [self._input(type if is_standard else "", inputs, i) for i in range(len(inputs))]
        plain = {name: _plain(value) for name, value in attributes.items() if value is not None}
        if is_standard:
            # The rule's ladder, and no decomposition, says what to do without that op.
            g = self._emitter.for_target(self._emitter.target.without_assumed_gaps())
            with g.hooks.never_decomposing(type):
                results = g.ops(type, values, plain, outputs)
        else:
            results = [self._custom_output(index, values) for index in range(outputs)]
            typed = [
                ir.AttrInt64s(name, [])
                if _is_empty(value)
                else inference.typed_attributes("", self.opset, {name: value})[0]
                for name, value in plain.items()
            ]
            self._emitter.add_node(type, values, typed, results, domain)
        wrapped = tuple(RuleValue(self, value) for value in results)
        return wrapped[0] if outputs == 1 else wrapped

    def _input(self, op_type: str, inputs: Sequence[Any], position: int) -> Value | None:
        """A number takes the dtype of the tensor with which the op's schema pairs it."""
        given = inputs[position]
        if given is None or isinstance(given, RuleValue):
            return None if given is None else given._value
        found = schema(op_type, self.opset)
        formal = [entry.type_str for entry in found.inputs] if found else []
        kinds = [formal[min(i, len(formal) - 1)] if formal else i for i in range(len(inputs))]
        partners = (x for x, kind in zip(inputs, kinds, strict=True) if kind == kinds[position])
        dtype = next((x.dtype for x in partners if isinstance(x, RuleValue)), None)
        if dtype is not None and dtype.kind in "iub" and (np.asarray(given, dtype) != given).any():
            raise TypeError(f"{given!r} does not fit the {dtype} tensor beside it; Cast that first")
        return self.constant(given, dtype)._value

    def _custom_output(self, index: int, inputs: Sequence[Value | None]) -> Value:
        """ONNX cannot infer it. The dtype of the op's own result is the best guess."""
        if index < len(self._result_types):
            return Value(self._result_types[index].dtype, None)
        return Value(next((x.dtype for x in inputs if x), ir.DataType.FLOAT), None)


def _is_empty(value: Any) -> bool:
    return isinstance(value, list) and not value


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, np.dtype):
        return int(ir.DataType.from_numpy(value))
    return int(value) if isinstance(value, bool) else value


def _tensor_types(declared: Type) -> list[TensorType]:
    items = declared.items if isinstance(declared, ListType) else (declared,)
    return [item for item in items if isinstance(item, TensorType)]


def apply_rule(emitter: Emitter, rule: Rule, op: Op, operands: Sequence[Operand]) -> list[Operand]:
    """Raises Unsupported if the rule needs an op that the target lacks."""
    g = RuleBuilder(emitter, [item for var in op.results for item in _tensor_types(var.type)])

    def wrapped(operand: Operand) -> Any:
        if isinstance(operand, list):
            return list(map(wrapped, operand))
        return operand and RuleValue(g, operand)

    try:
        returned = rule.function(g, *map(wrapped, operands), **rule.attributes_of(op))
    except Unsupported as declined:
        raise Unsupported(f"in {rule}, {declined}") from None
    except Exception as error:
        raise BrokenRule(f"{rule} raised {type(error).__name__}: {error}") from error

    is_one_list = len(op.results) == 1 and isinstance(op.results[0].type, ListType)
    results = (
        list(returned) if isinstance(returned, list | tuple) and not is_one_list else [returned]
    )
    if returned is None or len(results) != len(op.results):
        count = 0 if returned is None else len(results)
        raise BrokenRule(f"{rule} returned {count} outputs, and the op has {len(op.results)}")
    return [
        _unwrapped(rule, g, item, var.type) for item, var in zip(results, op.results, strict=True)
    ]


def _unwrapped(rule: Rule, g: RuleBuilder, result: Any, declared: Type) -> Operand:
    if isinstance(declared, ListType) and isinstance(result, list | tuple):
        if len(result) != len(declared.items):
            raise BrokenRule(f"{rule} returned a list of {len(result)}, not {len(declared.items)}")
        items = (_unwrapped(rule, g, *pair) for pair in zip(result, declared.items, strict=True))
        return [item for item in items if isinstance(item, Value)]
    if result is None:
        return None
    if not isinstance(result, RuleValue) or result._builder is not g:
        raise BrokenRule(f"{rule} returned {type(result).__name__}, not a value made with its `g`")
    value = result._value
    if isinstance(declared, TensorType) and value.dims is None:
        value.dims = g._emitter.symbols.fill(declared.shape)
        if (node := value.producer()) and node.domain and not value.uses():
            value.dtype = declared.dtype
    return value
