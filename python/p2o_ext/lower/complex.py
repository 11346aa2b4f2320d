"""Convert ops on complex tensors, which ONNX lacks, by carrying each as two real tensors.

An op that is linear is converted once for each part. The mapper complex_arithmetic has the rest.
Mappers and users' rules that know complex tensors get one as the list of its two parts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.lower import control_flow
from p2o_ext.lower.lowered_value import PART_DTYPES, Complex, LoweredValue, tensor
from p2o_ext.program import Block, Op, TensorType, Var
from p2o_ext.read import dtypes

_PART_NAMES = {dtypes.NAME[whole]: dtypes.NAME[part] for whole, part in PART_DTYPES.items()}

#: The ops whose mappers return the list of a complex tensor's parts, and those that only take one.
_MAKERS = frozenset("as_complex complex fft_c2c fft_r2c".split())
_READERS = frozenset("angle as_real conj fft_c2r imag real".split())

#: An op that is linear in some operands together -> their positions.
_LINEAR: dict[str, tuple[int, ...]] = {
    **dict.fromkeys("assign_value empty full".split(), ()),
    **dict.fromkeys(
        """add_n assign broadcast_tensors builtin.slice builtin.split concat crop cumsum diag
        diag_embed diagonal empty_like expand expand_as flatten flip frame full_with_tensor gather
        gather_nd index_sample index_select masked_select mean mean_all memcpy memcpy_d2h
        memcpy_h2d meshgrid overlap_add pad3d repeat_interleave repeat_interleave_with_tensor_index
        reshape reverse roll scale set_value share_data slice split split_with_num squeeze stack
        strided_slice sum take_along_axis tile trace transpose tril triu unbind unsqueeze
        unstack""".split(),
        (0,),
    ),
    **dict.fromkeys(
        "add fill fill_diagonal_tensor full_like pad set_value_with_tensor subtract".split(), (0, 1)
    ),
    **dict.fromkeys("index_add index_put masked_fill scatter scatter_nd_add".split(), (0, 2)),
    "where": (1, 2),
}
#: The attributes of those ops that hold elements of the result, or add to them.
_ELEMENT_ATTRIBUTES = ("bias", "pad_value", "padding_value", "value", "values")
_SIZES = frozenset("is_empty numel shape shape64".split())


def is_involved(op: Op, operands: Sequence[LoweredValue]) -> bool:
    if op.name in _MAKERS or str(op.attributes.get("dtype")) in _PART_NAMES:
        return True
    return any(map(_is_complex, operands)) or any(map(_is_declared_complex, op.results))


def _is_complex(lowered: LoweredValue) -> bool:
    return isinstance(lowered, Complex) or (
        isinstance(lowered, Value) and lowered.dtype in PART_DTYPES
    )


def _is_declared_complex(var: Var) -> bool:
    return isinstance(var.type, TensorType) and var.type.dtype in PART_DTYPES


def _attributes_of_part(op: Op, part: int) -> dict[str, Any]:
    """The file has a complex number as the list of its parts."""

    def of_part(number: Any) -> Any:
        if isinstance(number, list):
            return number[part]
        return 0.0 if part and isinstance(number, int | float) else number

    attributes = dict(op.attributes)
    for name in set(attributes).intersection(_ELEMENT_ATTRIBUTES):
        given = attributes[name]
        attributes[name] = list(map(of_part, given)) if name == "values" else of_part(given)
    if name := _PART_NAMES.get(str(attributes.get("dtype")), ""):
        attributes["dtype"] = name
    return attributes


@dataclass(frozen=True)
class ComplexOps:
    emitter: Emitter
    #: Converts an op whose operands are all real.
    convert_real: Callable[[Op, list[LoweredValue]], Sequence[LoweredValue]]
    convert_block: control_flow.ConvertBlock

    def convert(
        self, op: Op, operands: list[LoweredValue], has_rule: bool
    ) -> Sequence[LoweredValue]:
        name = op.name
        if has_rule or name in _MAKERS or name in _READERS:
            return self._by_lists(op, operands)
        if name in ("if", "while"):
            return self._control_flow(op, operands)
        if name == "builtin.combine":
            parts = [self._tensors(operand) for operand in operands]
            return [Complex([x[0] for x in parts], [x[1] for x in parts])]
        if name == "cast":
            return [self._cast(op, operands[0])]
        if name in _LINEAR:
            return self._linear(op, operands)
        if name in _SIZES:
            return self.convert_real(op, [self._parts(operands[0]).real])
        return [self._arithmetic(op, operands)]

    def _parts(self, lowered: LoweredValue) -> Complex:
        """Of a real tensor, or a list of them, too."""
        if isinstance(lowered, Complex):
            return lowered
        if isinstance(lowered, list):
            return Complex(lowered, list(map(self._zeros_like, lowered)))
        value = tensor(lowered)
        if value.dtype not in PART_DTYPES:
            return Complex(value, self._zeros_like(value))
        if (contents := value.contents()) is None:
            raise Unsupported(
                "its operand is a complex input of the model; take a real input, and apply "
                "paddle.as_complex to it"
            )
        real, imaginary = (
            self.emitter.weight(ir.Tensor(np.array(array, order="C")), self.emitter.name(kind))
            for array, kind in ((contents.real, "real"), (contents.imag, "imaginary"))
        )
        return Complex(real, imaginary)

    def _tensors(self, lowered: LoweredValue) -> tuple[Value, Value]:
        parts = self._parts(lowered)
        return tensor(parts.real), tensor(parts.imaginary)

    def _zeros_like(self, x: Value) -> Value:
        build = self.emitter.build
        return build.full([build.size(x, axis) for axis in range(x.rank)], x.dtype, 0)

    def _by_lists(self, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
        given = [list(self._tensors(x)) if _is_complex(x) else x for x in operands]
        return [
            Complex(*result)
            if isinstance(result, list) and (var.type is None or isinstance(var.type, TensorType))
            else result
            for result, var in zip(self.convert_real(op, given), op.results, strict=False)
        ]

    def _cast(self, op: Op, x: LoweredValue) -> LoweredValue:
        if op.attributes["dtype"] in _PART_NAMES:
            of_part = replace(op, attributes=_attributes_of_part(op, 0))
            return Complex(*(tensor(self.convert_real(of_part, [y])[0]) for y in self._tensors(x)))
        real, imaginary = (tensor(self.convert_real(op, [y])[0]) for y in self._tensors(x))
        return self.emitter.op("Or", real, imaginary) if op.attributes["dtype"] == "bool" else real

    def _linear(self, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
        split = {i: self._parts(operands[i]) for i in _LINEAR[op.name]}
        if op.name == "expand_as":  # Its other operand only gives a shape.
            operands = [self._parts(x).real if _is_complex(x) else x for x in operands]
        if any(_is_complex(x) for i, x in enumerate(operands) if i not in split):
            raise Unsupported("it is not converted for a complex number in this place")
        real, imaginary = (
            self.convert_real(
                replace(op, attributes=_attributes_of_part(op, part)),
                [split[i][part] if i in split else x for i, x in enumerate(operands)],
            )
            for part in (0, 1)
        )
        results: list[LoweredValue] = []
        for first, second in zip(real, imaginary, strict=True):
            is_set = isinstance(first, Value | list) and isinstance(second, Value | list)
            results.append(Complex(first, second) if is_set else None)  # type: ignore[arg-type]
        return results

    def _arithmetic(self, op: Op, operands: list[LoweredValue]) -> LoweredValue:
        real: list[Value] = []
        imaginary: list[Value] = []
        for operand in filter(None, operands):
            for found, part in zip((real, imaginary), self._parts(operand), strict=True):
                found += part if isinstance(part, list) else [part]
        attributes = op.attributes | {"op": op.name}
        arithmetic = replace(op, name="complex_arithmetic", attributes=attributes)
        result = self.convert_real(arithmetic, [real, imaginary])[0]
        return Complex(*result) if isinstance(result, list) else result

    def _control_flow(self, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
        """As the same op with two results for each complex one. A loop's condition comes first."""

        def split(lowered_values: Sequence[LoweredValue]) -> list[LoweredValue]:
            first = len(lowered_values) - len(op.results)
            flat = list(lowered_values[:first])
            for lowered, var in zip(lowered_values[first:], op.results, strict=True):
                flat += self._tensors(lowered) if _is_declared_complex(var) else [lowered]
            return flat

        def joined(flat: Sequence[LoweredValue]) -> list[LoweredValue]:
            rest = iter(flat)
            return [
                Complex(tensor(next(rest)), tensor(next(rest)))
                if _is_declared_complex(var)
                else next(rest)
                for var in op.results
            ]

        def convert_block(block: Block, arguments: Sequence[LoweredValue]) -> list[LoweredValue]:
            return split(self.convert_block(block, joined(arguments) if arguments else ()))

        results: list[Var] = []
        for var in op.results:
            if isinstance(var.type, TensorType) and var.type.dtype in PART_DTYPES:
                part = replace(var.type, dtype=PART_DTYPES[var.type.dtype])
                results += [replace(var, type=part)] * 2
            else:
                results.append(var)
        given = split(operands) if op.name == "while" else operands
        flow = control_flow.ControlFlow(self.emitter, convert_block)
        return joined(flow.convert(replace(op, results=results), given))
