"""Fold affine ops and parallel branches into convolutions and products."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from p2o_ext.paddle_passes.fusion.affine import Affine, as_affine, float_type
from p2o_ext.paddle_passes.fusion.constants import Array, Constant
from p2o_ext.paddle_passes.fusion.linear import Linear, as_linear, is_quantized
from p2o_ext.paddle_passes.fusion.made import Fused
from p2o_ext.paddle_passes.fusion.rewriter import ProgramRewriter, is_only_read_by
from p2o_ext.program import Block, Op, Var

#: How far a factor may move a weight, up or down, so that it neither overflows nor loses digits.
_REACH, _REACH_IN_FP16 = 2.0**40, 2.0**10
#: A larger shift of an input is there to cancel most of it, which must happen before any sum.
_LARGEST_INPUT_SHIFT = 16
_MOST_BRANCHES = _LONGEST_CHAIN = 32


@dataclass(frozen=True)
class _Layer:
    linear: Linear
    #: The op whose result it computes, and how many ops that leave nodes it stands for.
    last: Op
    count: int = 1
    #: What ends a convolution of one spatial axis, and the axis that it drops.
    squeeze: tuple[Op, int] | None = None


def fold_layers(rewriter: ProgramRewriter, for_fp16: bool) -> None:
    for block in rewriter.blocks():
        _Folder(rewriter, block, _REACH_IN_FP16 if for_fp16 else _REACH).run()
    rewriter.commit()


class _Folder:
    def __init__(self, rewriter: ProgramRewriter, block: Block, reach: float) -> None:
        self._rewriter, self._block, self._reach = rewriter, block, reach
        #: By the value that each computes.
        self._layers: dict[Var, _Layer] = {}
        #: The affine ops that no layer has absorbed, by their results.
        self._affines: dict[Var, Affine] = {}
        #: The convolutions and products that were merged into another.
        self._merged: set[Op] = set()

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
            if _is_gain(layer):
                self._rewriter.replace(layer.last, self._ops(layer))

    def _extend(self, op: Op) -> None:
        if linear := as_linear(self._rewriter, op):
            self._layers[op.results[0]] = _Layer(linear, op)
        elif affine := as_affine(self._rewriter, op):
            if not self._absorb_output(op, affine):
                self._affines[op.results[0]] = affine
        elif op.name == "add" and len(op.operands) == 2 and self._rewriter.is_removable(op):
            left, right = op.operands
            if left and right and not self._merge(op, left, right):
                self._merge(op, right, left)

    def _own_layer(self, var: Var, reader: Op) -> _Layer | None:
        return self._layers.get(var) if is_only_read_by(var, reader) else None

    def _absorb_output(self, op: Op, affine: Affine) -> bool:
        result, layer = affine.x, self._own_layer(affine.x, op)
        if not layer and is_only_read_by(result, op) and (behind := self._behind_squeeze(result)):
            result, layer = behind
        if not layer:
            return False
        if layer.squeeze:
            affine = affine.unsqueezed(layer.squeeze[1], layer.linear.rank)
        if not ((linear := layer.linear.then(affine)) and self._is_sound(linear)):
            return False
        del self._layers[result]
        self._layers[op.results[0]] = _Layer(linear, op, layer.count + 1, layer.squeeze)
        return True

    def _behind_squeeze(self, var: Var) -> tuple[Var, _Layer] | None:
        """Paddle saves conv1d as unsqueeze, conv2d and squeeze."""
        op = var.producer
        if not (op and op.name == "squeeze" and len(op.operands) == 2 and op.operands[0]):
            return None
        wide, axes = op.operands[0], self._rewriter.array(op.operands[1])
        layer, declared = self._own_layer(wide, op), float_type(wide)
        if not (layer and declared and self._rewriter.is_removable(op)) or layer.squeeze:
            return None
        linear, source = layer.linear, layer.linear.x.producer
        if axes is None or axes.size != 1 or not (source and source.name == "unsqueeze"):
            return None
        axis = int(axes.item()) % linear.rank
        if axis in (0, linear.rank + linear.axis) or declared.shape[axis : axis + 1] != (1,):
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
            self._merged.add(other.linear.op)
        self._merged.update(taken[-1:])
        self._layers[op.results[0]] = _Layer(linear, op, layer.count + 2)
        return True

    def _chains(self, var: Var) -> Iterator[tuple[Affine, list[Op]]]:
        """Ever longer runs of affine ops that end in `var`, each with its ops, the last first."""
        total, ops = Affine.identity(var), list[Op]()
        while (affine := self._affines.get(total.x)) and (op := total.x.producer):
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
        readers = {layer.linear.op for layer in layers}
        if x.is_yielded or any(op not in readers and op not in self._merged for op in x.uses):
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
        is_shorter = last.name == "scale" or len(ops) > 1
        if not (is_shorter and (affine.scale != 1).any() and np.abs(offset).max() < self._reach):
            return False
        shifted = Var(0, last.results[0].type)
        if not self._absorb(results, Affine(shifted, affine.scale, np.zeros(()))):
            return False
        label = f"{last.label}/shift"
        term = self._weight(offset, shifted, label)
        add = Fused("add", [affine.x, *term.results], [shifted], label=label)
        self._rewriter.replace(last, [term, add, last])
        return True

    def _absorb(self, results: list[Var], affine: Affine) -> bool:
        """All of these layers do, or none."""
        longer = {}
        for result in results:
            layer = self._layers[result]
            if not ((linear := layer.linear.after(affine)) and self._is_sound(linear)):
                return False
            longer[result] = replace(layer, linear=linear, count=layer.count + 2)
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

    def _weight(self, array: Array, beside: Var, label: str) -> Op:
        declared = float_type(beside)
        assert declared
        return self._rewriter.weight(Constant.of(np.asarray(array, declared.dtype.numpy())), label)

    def _ops(self, layer: _Layer) -> list[Op]:
        linear, label = layer.linear, layer.last.label
        ops: list[Op] = []
        name, attributes = linear.op.name, linear.attributes()
        operands = [linear.x, *linear.op.operands[1:]]
        if name == "linear_v2":
            others = {key: value for key, value in attributes.items() if key != "transpose_weight"}
            name, attributes = "matmul", others | {"transpose_y": not linear.is_transposed}
        if linear.is_product or not linear.is_transposed:
            del operands[2:]  # Its own bias.
        if not linear.keeps_weight:
            ops.append(self._rewriter.weight(linear.weight(), label))
            operands[1] = ops[-1].results[0]
        if has_bias := bool(linear.bias.any()):
            ops.append(
                self._weight(linear.bias.reshape(-1, *[1] * (-linear.axis - 1)), linear.x, label)
            )
            operands.append(ops[-1].results[0])
        fused = Fused(
            name,
            operands,
            layer.last.results[:1],
            attributes,
            label=label,
            has_bias=has_bias,
            rank=linear.rank,
            sizes=((linear.axis, linear.in_channels),),
        )
        if not layer.squeeze:
            return [*ops, fused]
        squeeze = layer.squeeze[0]
        wide, axes = squeeze.operands
        results, fused.results = fused.results, [Var(0, float_type(wide))]
        fused.label = f"{label}/{name}"
        return [*ops, fused, Fused(squeeze.name, [*fused.results, axes], results, label=label)]


def _is_gain(layer: _Layer) -> bool:
    linear = layer.linear
    if not linear.is_product:
        return layer.count > 1
    # Only a product of matrices takes its bias into the same node.
    has_own_bias = linear.op.name == "linear_v2"
    nodes = 1 + (linear.rank > 2 and linear.bias.any())
    return bool(layer.count + has_own_bias > nodes)
