"""The walk over a program that patterns have rewritten."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import onnx_ir as ir

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.lower.converter import Converter, OpSource
from p2o_ext.lower.lowered_value import LoweredValue, tensor, without_arrays
from p2o_ext.lower.site import Site
from p2o_ext.paddle_passes.fusion import Folded, Fused, Shortcut
from p2o_ext.program import Block, Op, Var

_WITH_BIAS = {"Conv": "Conv", "ConvTranspose": "ConvTranspose", "MatMul": "Gemm"}


class FusedWalk(Converter):
    #: Whether a Shortcut's steps are being converted only for their sizes.
    _is_trying = False

    @property
    def is_blocked_by_fusion(self) -> bool:
        """Perhaps: a Shortcut may leave later ops to know less of its result."""
        took_shortcut = any(isinstance(op, Shortcut) for op in self.sources)
        return any(took_shortcut or isinstance(op, Fused) for op in self.blockers)

    def original_sources(self, body: Block) -> dict[Op, OpSource]:
        """For the program as it was. An op that was folded away needed none but its lowest rung."""
        own = {op.label: by for op, by in self.sources.items() if not isinstance(op, Folded)}
        kept = (*self._model.program.body.all_ops(), *self.blockers)
        seen = {op.label for op in kept if not isinstance(op, Folded)}
        found: dict[Op, OpSource] = {}
        for op in body.all_ops():
            if op.label in own:
                found[op] = own[op.label]
            elif op.label not in seen and op.name in self._table:
                found[op] = "table", min(self._table[op.name].rungs)
        return found

    def _op(self, op: Op) -> list[LoweredValue]:
        if not isinstance(op, Shortcut):
            return super()._op(op)
        emitter, operands = self._emitter, {var: self._lookup(var) for var in op.operands if var}
        if not any(isinstance(x, Value) and x.padded for x in operands.values()):
            with suppress(Unsupported), emitter.atomically():
                return self._take(op, operands)
        self.sources.pop(op, None)  # A loop's body is converted again, with looser shapes.
        return self.block(op.steps, [])

    def _take(self, op: Shortcut, operands: dict[Var, LoweredValue]) -> list[LoweredValue]:
        emitter, steps = self._emitter, op.steps
        mark, self._is_trying = emitter.mark(), True
        try:
            [expected] = self.block(steps, [])
        finally:
            self._is_trying = False
        tried = {var: self._lookup(var) for var in steps.defined()}
        emitter.rewind(mark)
        site = Site(emitter, operands | tried, tried)
        site.require(self.blockers.keys().isdisjoint(steps.ops))
        result, expected = op.lower(site), tensor(expected)
        site.require((result.dtype, result.rank) == (expected.dtype, expected.rank))
        sizes = map(fixed, zip(result.dims or (), expected.dims or (), strict=True))
        site.require(all(not pair or pair[0] == pair[1] for pair in sizes))
        self._annotate(op, 0, result, op.results[0].type, set(emitter.nodes[mark[0] :]))
        self.sources.update(dict.fromkeys([op, *steps.ops], ("table", site.rung)))
        return [result]

    def _by_first_source(
        self, op: Op, operands: list[LoweredValue], used: list[bool]
    ) -> tuple[Sequence[LoweredValue], OpSource]:
        if isinstance(op, Folded):
            return [self._folded(op)], ("table", None)
        if self._is_trying and op.name == "grid_sample":  # Its decomposition takes long to emit.
            x, grid = map(tensor, operands)
            dims = x.dims and grid.dims and (*x.dims[:2], *grid.dims[1:-1])
            return [Value(x.dtype, dims)], ("table", None)
        if not isinstance(op, Fused):
            return super()._by_first_source(op, operands, used)
        _check_assumptions(op, tensor(operands[0]))
        plain = without_arrays(operands)
        bias = tensor(plain.pop()) if op.has_bias else None
        [result, *_], source = self._by_table(op, plain, used)
        return [_plus_bias(self._emitter, tensor(result), bias) if bias else result], source

    def _folded(self, op: Folded) -> Value:
        contents = op.contents
        results: ir.TensorProtocol = ir.LazyTensor(
            lambda: ir.Tensor(contents.read()), contents.dtype, ir.Shape(contents.shape)
        )
        if contents.is_small:
            results = ir.Tensor(contents.read())
        return self._emitter.weight(results, self._emitter.name("weight"))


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
