"""Fold affine ops and parallel branches into convolutions and products."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.paddle_passes.affine import Affine, as_affine, float_type
from p2o_ext.paddle_passes.linear import Linear, as_linear, is_quantized
from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    array_of,
    is_only_read_by,
)
from p2o_ext.program import Block, Constant, Op, Var

#: How far a factor may move a weight, up or down, so that it neither overflows nor loses digits.
_REACH, _REACH_IN_FP16 = 2.0**40, 2.0**10
#: A larger shift of an input is there to cancel most of it, which must happen before any sum.
_LARGEST_INPUT_SHIFT = 16
_MOST_BRANCHES = _LONGEST_CHAIN = 32


@dataclass(frozen=True)
class _Layer:
    """A convolution or a product, with all that it has absorbed so far."""

    linear: Linear
    #: The op whose result it computes.
    last: Op
    #: The ops that it stands for and that read its input: one for each branch.
    readers: tuple[Op, ...]
    #: What ends a convolution of one spatial axis, and the axis that it drops.
    squeeze: tuple[Op, int] | None = None

    @property
    def is_changed(self) -> bool:
        op = self.linear.op
        becomes_gemm = op.name == "linear_v2" and self.linear.rank == 2
        return self.last is not op or self.linear.x is not op.operands[0] or becomes_gemm


def fold_affine(rewriter: ProgramRewriter) -> None:
    for block in rewriter.blocks():
        _Folder(rewriter, block).run()
    rewriter.commit()


def batch_norm_to_affine(rewriter: ProgramRewriter) -> None:
    """For the batch norms that no layer has absorbed, where the ONNX passes will meet them.

    A variance overflows or vanishes in float16, and its effect does not. An int8 layer takes a
    factor into its scales.
    """
    ops = list(rewriter.program.body.all_ops())
    is_wanted = rewriter.options.fp16 or rewriter.is_quantized
    for op in ops if is_wanted and rewriter.may_write("affine_channel") else ():
        if op.name.endswith("batch_norm") and (affine := as_affine(rewriter, op)):
            factors = (
                _weight(rewriter, array.ravel(), affine.x, f"{op.label}/{role}")
                for array, role in ((affine.scale, "scale"), (affine.shift, "bias"))
            )
            layout = {"data_layout": op.attributes["data_format"]}
            new = Op("affine_channel", [affine.x, *factors], op.results[:1], layout, label=op.label)
            rewriter.replace(op, [new])
    rewriter.commit()


def _weight(rewriter: ProgramRewriter, array: Array, beside: Var, name: str) -> Var:
    like = float_type(beside)
    assert like
    return rewriter.weight(Constant.of(np.asarray(array, like.dtype.numpy())), name)


class _Folder:
    """Each layer first takes in the ops after it, and then those before it."""

    def __init__(self, rewriter: ProgramRewriter, block: Block) -> None:
        self._rewriter, self._block, self._own_ops = rewriter, block, frozenset(block.ops)
        self._reach = _REACH_IN_FP16 if rewriter.options.fp16 else _REACH
        #: By the value that each computes.
        self._layers: dict[Var, _Layer] = {}

    def run(self) -> None:
        with np.errstate(all="ignore"):
            for op in self._block.ops:
                self._extend(op)
            readers: dict[Var, list[Var]] = {}
            for result, layer in self._layers.items():
                readers.setdefault(layer.linear.x, []).append(result)
            for x, results in readers.items():
                self._absorb_input(x, results)
        for layer in self._layers.values():
            if layer.is_changed:
                self._rewriter.replace(layer.last, self._ops(layer))

    def _extend(self, op: Op) -> None:
        if op.name == "linear_v2" and not self._rewriter.may_write("matmul"):
            return
        if linear := as_linear(self._rewriter, op):
            self._layers[op.results[0]] = _Layer(linear, op, (op,))
        elif affine := as_affine(self._rewriter, op):
            self._absorb_output(op, affine)
        elif op.name == "add" and len(op.operands) == 2 and self._rewriter.is_ordinary(op):
            left, right = op.operands
            if left and right and not self._merge(op, left, right):
                self._merge(op, right, left)

    def _own_layer(self, var: Var, reader: Op) -> _Layer | None:
        return self._layers.get(var) if is_only_read_by(var, reader) else None

    def _absorb_output(self, op: Op, affine: Affine) -> None:
        result, layer = affine.x, self._own_layer(affine.x, op)
        if not layer and is_only_read_by(result, op) and (behind := self._behind_squeeze(result)):
            result, layer = behind
        if not layer:
            return
        if layer.squeeze:
            affine = affine.unsqueezed(layer.squeeze[1], layer.linear.rank)
        if not ((linear := layer.linear.then(affine)) and self._is_sound(linear)):
            return
        del self._layers[result]
        self._layers[op.results[0]] = replace(layer, linear=linear, last=op)

    def _behind_squeeze(self, var: Var) -> tuple[Var, _Layer] | None:
        """Paddle saves conv1d as unsqueeze, conv2d and squeeze."""
        op = var.producer
        if not (op and op.name == "squeeze" and len(op.operands) == 2 and op.operands[0]):
            return None
        wide, axes = op.operands[0], array_of(op.operands[1])
        layer, wide_type = self._own_layer(wide, op), float_type(wide)
        if not (layer and wide_type and self._rewriter.is_ordinary(op)) or layer.squeeze:
            return None
        linear, source = layer.linear, layer.linear.x.producer
        if axes is None or axes.size != 1 or not (source and source.name == "unsqueeze"):
            return None
        axis = int(axes.item()) % linear.rank
        if axis in (0, linear.rank + linear.axis) or wide_type.dims[axis : axis + 1] != (1,):
            return None
        return wide, replace(layer, squeeze=(op, axis))

    def _merge(self, op: Op, first: Var, second: Var) -> bool:
        layer, other = self._own_layer(first, op), self._own_layer(second, op)
        if not layer or layer.squeeze or len(layer.linear.terms) >= _MOST_BRANCHES:
            return False
        taken: list[Op] = []
        if other:
            linear = None if other.squeeze else layer.linear.plus(other.linear)
        else:
            x = layer.linear.x
            chains = self._chains(second) if is_only_read_by(second, op) else ()
            found = next((chain for chain in chains if chain[0].x is x), None)
            affine, taken = found or (Affine.identity(second), [op])
            linear = layer.linear.plus_input(affine)
        if not (linear and self._is_sound(linear)):
            return False
        del self._layers[first]
        if other:
            del self._layers[second]
        readers = (*layer.readers, *(other.readers if other else taken[-1:]))
        self._layers[op.results[0]] = _Layer(linear, op, readers)
        return True

    def _chains(self, var: Var) -> Iterator[tuple[Affine, list[Op]]]:
        """Ever longer runs of affine ops that end in `var`, each with its ops, the last first."""
        total, ops = Affine.identity(var), list[Op]()
        while (op := total.x.producer) in self._own_ops and total.x not in self._layers:
            if not (op and (affine := as_affine(self._rewriter, op))):
                return
            if len(ops) == _LONGEST_CHAIN or (ops and not is_only_read_by(total.x, ops[-1])):
                return
            # Only constants that lie along one axis are multiplied out.
            arrays = (total.scale, total.shift, affine.scale, affine.shift)
            if len({(a.size, a.shape[np.argmax(a.shape) :]) for a in arrays if a.size > 1}) > 1:
                return
            total, ops = total.after(affine), [*ops, op]
            yield total, ops

    def _absorb_input(self, x: Var, results: list[Var]) -> None:
        layers = [self._layers[result] for result in results]
        readers = {op for layer in layers for op in layer.readers}
        if x.is_yielded or not readers.issuperset(x.uses):
            return
        for affine, ops in reversed(list(self._chains(x))):
            if affine.changes_nothing or is_quantized(affine.x):
                continue
            if np.abs(affine.shift).max() > _LARGEST_INPUT_SHIFT:
                continue
            if self._absorb(results, affine) or self._absorb_scale(results, affine, ops):
                return

    def _absorb_scale(self, results: list[Var], affine: Affine, ops: list[Op]) -> bool:
        """x * scale + shift is (x + shift / scale) * scale, of which any filter takes the end."""
        last, offset = ops[0], affine.shift / affine.scale
        is_shorter = (last.name == "scale" or len(ops) > 1) and self._rewriter.may_write("add")
        if not (is_shorter and (affine.scale != 1).any() and np.abs(offset).max() < self._reach):
            return False
        shifted = Var(0, last.results[0].type, inferred=last.results[0].inferred)
        if not self._absorb(results, Affine(shifted, affine.scale, np.zeros(()))):
            return False
        label = f"{last.label}/shift"
        term = _weight(self._rewriter, offset, shifted, f"{label}/weight")
        self._rewriter.replace(last, [Op("add", [affine.x, term], [shifted], label=label), last])
        return True

    def _absorb(self, results: list[Var], affine: Affine) -> bool:
        """All of these layers do, or none."""
        longer = {}
        for result in results:
            layer = self._layers[result]
            if not ((linear := layer.linear.after(affine)) and self._is_sound(linear)):
                return False
            longer[result] = replace(layer, linear=linear)
        self._layers |= longer
        return True

    def _is_sound(self, linear: Linear) -> bool:
        if not np.abs(linear.bias).max() < self._reach:
            return False
        if linear.keeps_weight:
            return True
        factors = [np.abs(t.outputs).max() * np.abs(t.inputs).max() for t in linear.terms]
        if (largest := np.max(factors)) and not 1 / self._reach <= largest <= self._reach:
            return False
        # A scaled copy of a large weight that is shared would make the file larger.
        weight = linear.op.operands[1]
        return bool(weight and len(weight.uses) == 1) or linear.terms[0].weight.is_small

    def _ops(self, layer: _Layer) -> list[Op]:
        linear, last, rewriter = layer.linear, layer.last, self._rewriter
        name, attributes, (_, weight, *others) = (
            linear.op.name,
            linear.attributes(),
            linear.op.operands,
        )
        if name == "linear_v2":
            name, attributes = "matmul", {"transpose_y": not linear.is_transposed}
        if not linear.keeps_weight:
            weight = rewriter.weight(linear.weight(), f"{last.label}/weight")
        operands = [linear.x, weight]
        if linear.is_transposed and not linear.is_product:
            operands.append(next(iter(others), None))  # Its output_size.
        if linear.bias.any():
            operands.append(_weight(rewriter, linear.bias, linear.x, f"{last.label}/bias"))
        origin = (linear.op.label, last.label)
        fused = Op(name, operands, last.results[:1], attributes, label=last.label, replaces=origin)
        if not layer.squeeze:
            return [fused]
        wide, axes = layer.squeeze[0].operands
        assert wide
        fused.results, fused.label = (
            [Var(0, wide.type, inferred=wide.inferred)],
            f"{last.label}/{name}",
        )
        return [fused, Op("squeeze", [*fused.results, axes], last.results[:1], label=last.label)]
