"""Put its definition in the place of ms_deformable_attn, which has only a CUDA kernel."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle

OP = "ms_deformable_attn"
_SLOTS = ("Value", "SpatialShapes", "LevelIndex", "SamplingLocations", "AttentionWeights")


def replace_stand_ins(program: Any, mark: str) -> None:
    """In a PIR program, in which an add_n whose struct_name is `mark` stands for the op."""
    with paddle.static.program_guard(program):
        for op in list(_all_ops(program.global_block())):
            if op.name() == "pd_op.add_n" and op.attrs().get("struct_name") == mark:
                operands = op.operand_source(0).get_defining_op().operands_source()
                paddle.pir.set_insertion_point(op)
                result = _formula(*operands)
                result.set_type(op.result(0).type())
                op.result(0).replace_all_uses_with(result)
                op.get_parent_block().remove_op(op)


def _all_ops(block: Any) -> Iterator[Any]:
    for op in block.ops:
        yield op
        for inner in op.blocks():
            yield from _all_ops(inner)


def replace_in_legacy(description: Any) -> None:
    """In a ProgramDesc, by a call to NumPy: Paddle 3's functions no longer all build legacy ops."""
    function = paddle.base.core._append_python_callable_object_and_return_id(_in_numpy)
    for block in map(description.block, range(description.num_blocks())):
        for index in range(block.op_size()):
            if block.op(index).type() != OP:
                continue
            operands = [block.op(index).input(slot)[0] for slot in _SLOTS]
            results = block.op(index).output("Out")
            block._remove_op(index, index + 1)
            call = block._insert_op(index)
            call.set_type("py_func")
            call.set_input("X", operands)
            call.set_output("Out", results)
            call._set_attr("forward_callable_id", function)
            call.check_attrs()


def _in_numpy(*tensors: Any) -> tuple[Any]:
    value, sizes, starts, locations, weights = map(np.array, tensors)
    height, width = sizes[:, :1], sizes[:, 1:]
    x = locations[..., 0] * width.astype(locations.dtype) - 0.5
    y = locations[..., 1] * height.astype(locations.dtype) - 0.5
    image = np.arange(len(value)).reshape(-1, 1, 1, 1, 1)
    head = np.arange(value.shape[2]).reshape(-1, 1, 1)
    total = np.zeros((*weights.shape[:3], value.shape[3]), value.dtype)
    for right, down in itertools.product((0, 1), repeat=2):
        column, row = np.floor(x) + right, np.floor(y) + down
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        share = np.where(inside, (1 - abs(x - column)) * (1 - abs(y - row)) * weights, 0)
        index = np.where(inside, starts[:, None] + row * width + column, 0).astype(np.int64)
        total += np.einsum("nqhlpc,nqhlp->nqhc", value[image, index, head], share)
    result = type(tensors[0])()
    result.set(total.reshape(*total.shape[:2], -1), paddle.CPUPlace())
    return (result,)


def _formula(value: Any, sizes: Any, starts: Any, locations: Any, weights: Any) -> Any:
    """value is [N, S, heads, C]; weights are [N, Q, heads, levels, points]; locations add x, y."""
    value_shape, point_shape = paddle.shape(value), paddle.shape(weights)
    height, width = (sizes[:, axis].astype("int64").reshape([-1, 1]) for axis in (0, 1))
    x = locations[..., 0] * width.astype(locations.dtype) - 0.5
    y = locations[..., 1] * height.astype(locations.dtype) - 0.5
    image = paddle.arange(value_shape[0], dtype="int64").reshape([-1, 1, 1, 1, 1])
    head = paddle.arange(value_shape[2], dtype="int64").reshape([-1, 1, 1])
    first = image * value_shape[1] + starts.astype("int64").reshape([-1, 1])
    table = value.flatten(0, 2)
    corners = []
    for right, down in itertools.product((0, 1), repeat=2):
        corner_x, corner_y = x.floor() + right, y.floor() + down
        column, row = corner_x.astype("int64"), corner_y.astype("int64")
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        share = (1 - (x - corner_x).abs()) * (1 - (y - corner_y).abs()) * weights
        share = paddle.where(inside, share, paddle.zeros_like(share))
        index = ((first + row * width + column) * value_shape[2] + head) * inside.astype("int64")
        samples = paddle.gather(table, index.flatten()) * share.reshape([-1, 1])
        by_head = [point_shape[0], point_shape[1], point_shape[2], -1, value_shape[3]]
        corners.append(samples.reshape(by_head).sum(3))
    return paddle.add_n(corners).flatten(2)
