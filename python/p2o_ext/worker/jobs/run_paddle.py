"""Job: run a model.json on Paddle's CPU kernels."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle


def run(
    program: str,
    weights: dict[str, dict[str, Any]],
    feed: str,
    attention_mark: str,
    results: str,
) -> None:
    """The inputs are named as np.savez names them, and `weights` tells where each is stored.

    An op whose struct_name is `attention_mark` stands for ms_deformable_attn.
    """
    paddle.enable_static()
    main, scope, place = paddle.static.Program(), paddle.static.Scope(), paddle.CPUPlace()
    paddle.base.core.deserialize_pir_program(program, main)
    with paddle.static.program_guard(main):
        for op in list(_all_ops(main.global_block())):
            if op.name() == "pd_op.add_n" and op.attrs().get("struct_name") == attention_mark:
                _replace_by_attention(op)
    for op in main.global_block().ops:
        if op.name() == "builtin.parameter":  # An LSTM's dropout state is not among the weights.
            scope.var(op.attrs()["parameter_name"]).get_tensor()
    for name, stored in weights.items():
        shape = stored.pop("shape")
        scope.var(name).get_tensor().set(np.fromfile(**stored).reshape(shape), place)
    fetches = [op for op in main.global_block().ops if op.name() == "pd_op.fetch"]
    fetches.sort(key=lambda op: op.attrs()["col"])
    for op in fetches:
        op.result(0).persistable = True  # Or it is freed before it is handed over.
    with np.load(feed) as given, paddle.static.scope_guard(scope):
        tensors = paddle.static.Executor(place).run(
            main, dict(given), [op.operand_source(0) for op in fetches], return_numpy=False
        )
    np.savez(results, *map(np.array, tensors))


def _all_ops(block: Any) -> Iterator[Any]:
    for op in block.ops:
        yield op
        for inner in op.blocks():
            yield from _all_ops(inner)


def _replace_by_attention(stand_in: Any) -> None:
    operands = stand_in.operand_source(0).get_defining_op().operands_source()
    paddle.pir.set_insertion_point(stand_in)
    result = _deformable_attention(*operands)
    result.set_type(stand_in.result(0).type())
    stand_in.result(0).replace_all_uses_with(result)
    stand_in.get_parent_block().remove_op(stand_in)


def _deformable_attention(value: Any, sizes: Any, starts: Any, locations: Any, weights: Any) -> Any:
    """The op has only a CUDA kernel. This is its definition, in Paddle's ordinary ops.

    value is [N, S, heads, C], weights are [N, Q, heads, levels, points], and locations add (x, y).
    """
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
