"""Give each value of a program the dtype and shape that it has for this export's inputs.

The sizes that the file declares are not used: they can be wrong, and know nothing of
`input_shapes`. Where no mapper tells, a value has its declared dtype and rank, and unknown sizes.
"""

from __future__ import annotations

from collections.abc import Sequence

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import common
from p2o_ext.legalize.legalizer import Legalizer
from p2o_ext.lower.graph_io import make_graph_io
from p2o_ext.lower.lowered_value import PART_DTYPES
from p2o_ext.paddle_passes.op_types import OpTyper, Types, type_of
from p2o_ext.paddle_passes.rewriter import ProgramRewriter
from p2o_ext.program import Block, Constant, InferredType, Op, TensorType, Var
from p2o_ext.targets import resolve_target

#: Here most ops are one node, so they are quick to run, and ONNX knows their shapes.
_OPSET = 19
#: An op that takes more, such as an NMS, would cost as much as lowering it, and tell little.
_MOST_NODES = 48


def infer_types(rewriter: ProgramRewriter) -> None:
    program, weights = rewriter.program, rewriter.model.weights
    for var, name in program.parameters.items():
        weight = weights[name]
        if weight.dtype not in PART_DTYPES:
            constant = Constant(weight.dtype, weight.shape, weight.read)
            var.inferred = InferredType(weight.dtype, weight.shape, None, constant, varies=False)
    scratch = Emitter(rewriter.target, Legalizer())
    scratch.symbols = rewriter.symbols
    arguments = make_graph_io(scratch, rewriter.model, rewriter.options).arguments
    for var, value in zip(program.body.arguments, arguments, strict=True):
        if value.dtype not in PART_DTYPES:
            var.inferred = type_of(value)
    _Inference(rewriter).block(program.body)


class _Inference:
    def __init__(self, rewriter: ProgramRewriter) -> None:
        self._rewriter = rewriter
        self._typer = OpTyper(resolve_target(None, _OPSET, ()), rewriter.symbols, _MOST_NODES)

    def block(self, block: Block) -> None:
        rewriter = self._rewriter
        for op in block.ops:
            is_inferred = not op.blocks and rewriter.infer(op, self._typer)
            if not is_inferred:
                for var in op.results:
                    var.inferred = self._declared(var)
                rewriter.data_dependent.update(op.results)
            if op.name == "if" and op.blocks:
                self._branches(op)
            elif op.name == "while" and op.blocks:
                self._loop(op)

    def _declared(self, var: Var) -> InferredType | None:
        if not isinstance(var.type, TensorType) or var.type.dtype in PART_DTYPES:
            return None
        return InferredType(
            var.type.dtype, self._rewriter.symbols.fill([None] * len(var.type.shape))
        )

    def _branches(self, op: Op) -> None:
        for block in op.blocks:
            self.block(block)
        for position, var in enumerate(op.results):
            var.inferred = self._either([block.yields[position].inferred for block in op.blocks])

    def _loop(self, op: Op) -> None:
        """Its variables may change their sizes. If one changes its rank, nothing is known."""
        [body] = op.blocks
        for argument, initial in zip(body.arguments, op.operands[1:], strict=True):
            types = [self._declared(argument), initial.inferred if initial else None]
            argument.inferred = self._either(types)
        self._rewriter.data_dependent.update(body.arguments)
        self.block(body)
        is_steady = True
        for var, before, after in zip(op.results, body.arguments, body.yields[1:], strict=True):
            var.inferred = self._either([before.inferred, after.inferred])
            is_steady &= bool(var.inferred or not before.inferred)
        if not is_steady:
            self._rewriter.inferred_ops.difference_update(body.all_ops())
            for var in (*body.defined(), *op.results):
                var.inferred = None

    def _either(self, types: Sequence[Types]) -> InferredType | None:
        first, second = types
        if not (isinstance(first, InferredType) and isinstance(second, InferredType)):
            return None
        if first.dtype != second.dtype or (dims := common(first.dims, second.dims)) is None:
            return None
        return InferredType(first.dtype, self._rewriter.symbols.fill(dims))
