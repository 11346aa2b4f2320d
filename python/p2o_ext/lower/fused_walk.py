"""The walk over a program that patterns have rewritten."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import onnx_ir as ir

from p2o_ext._core import Unsupported
from p2o_ext.graph.emitter import Emitter
from p2o_ext.graph.value import Value
from p2o_ext.lower.bound import Bound, tensor, without_arrays
from p2o_ext.lower.walk import Converter, Walk
from p2o_ext.program import Block, Op
from p2o_ext.program.patterns import Folded, Fused

_WITH_BIAS = {"Conv": "Conv", "ConvTranspose": "ConvTranspose", "MatMul": "Gemm"}


class FusedWalk(Walk):
    @property
    def is_blocked_by_fusion(self) -> bool:
        return any(isinstance(op, Fused) for op in self.blockers)

    def original_sources(self, body: Block) -> dict[Op, Converter]:
        """For the program as it was. An op that is gone counts with the op that it went into."""
        by_label = {op.label: by for op, by in self.sources.items() if not isinstance(op, Folded)}
        walked = {op.label for op in self._model.program.body.all_ops()}
        found: dict[Op, Converter] = {}
        for op in reversed(list(body.all_ops())):
            if op.label in by_label:
                found[op] = by_label[op.label]
            elif op.label not in walked:
                readers = (found[use] for var in op.results for use in var.uses if use in found)
                if source := next(readers, None):
                    found[op] = source
        return found

    def _by_first_source(
        self, op: Op, operands: list[Bound], used: list[bool]
    ) -> tuple[Sequence[Bound], Converter]:
        if isinstance(op, Folded):
            return [self._folded(op)], ("table", None)
        if not isinstance(op, Fused):
            return super()._by_first_source(op, operands, used)
        _check_assumptions(op, tensor(operands[0]))
        plain = without_arrays(operands)
        bias = tensor(plain.pop()) if op.has_bias else None
        [result, *_], source = self._by_table(op, plain, used)
        return [_plus_bias(self._emitter, tensor(result), bias) if bias else result], source

    def _folded(self, op: Folded) -> Value:
        contents = op.contents
        made: ir.TensorProtocol = ir.LazyTensor(
            lambda: ir.Tensor(contents.read()), contents.dtype, ir.Shape(contents.shape)
        )
        if contents.is_small:
            made = ir.Tensor(contents.read())
        return self._emitter.weight(made, self._emitter.name("weight"))


def _check_assumptions(op: Fused, x: Value) -> None:
    """Patterns go by the sizes that the file declares, which `input_shapes` can change."""
    if op.rank is None:
        return
    if x.rank != op.rank or any(
        isinstance(found := (x.dims or ())[axis], int) and found != size for axis, size in op.sizes
    ):
        raise Unsupported("its input is not of the shape that the model declares")


def _plus_bias(emitter: Emitter, product: Value, bias: Value) -> Value:
    """In the node that computes `product`, where that can take a bias."""
    node, numbers = product.producer(), bias.contents()
    if not node or numbers is None:
        return emitter.op("Add", product, bias)
    inputs = [value for value in node.inputs if isinstance(value, Value)]
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    if bias.rank == 1 and list(attributes.get("perm", ())) == [0, *range(2, product.rank), 1]:
        upright = emitter.constant(numbers.reshape(-1, *[1] * (product.rank - 2)))
        return emitter.op("Transpose", _plus_bias(emitter, inputs[0], upright), **attributes)
    op_type = _WITH_BIAS.get(node.op_type)
    rank = 2 if op_type == "Gemm" else product.rank
    if op_type and [value.rank for value in inputs] == [rank, rank] and bias.rank == rank - 1:
        vector = emitter.weight(ir.Tensor(numbers.ravel()), emitter.name("bias"))
        with suppress(Unsupported), emitter.atomically():
            return emitter.op(op_type, *inputs, vector, **attributes)
    return emitter.op("Add", product, bias)
