"""Forms that only older Paddles wrote, and that no function of Paddle 3 builds."""

import paddle

from ops.row import H, N, Row, W, f32, given, i64


def legacy_op(kind, inputs="X", outputs="Out", *, without=(), **attributes):
    """A graph of one op that returns its first result. `without` names attributes to leave out."""

    def graph(*tensors):
        block = paddle.static.default_main_program().current_block()
        results = {slot: block.create_var(dtype="float32") for slot in outputs.split()}
        slots = dict(zip(inputs.split(), tensors, strict=True))
        op = block.append_op(type=kind, inputs=slots, outputs=results, attrs=dict(attributes))
        for name in without:
            op._remove_attr(name)
        return next(iter(results.values()))

    return graph


def old(op, form, graph, *inputs, **options):
    return Row(op, f"old {form}", graph, *inputs, legacy=True, **options)


CUBE, WHOLE = f32(N, 3, 3, 3, low=0.1), i64(N, 3, 3, low=0, high=2)
BROADCASTS = [
    old("add", "axis", legacy_op("elementwise_add", "X Y", axis=1), CUBE, f32(3)),
    old("subtract", "axis of x", legacy_op("elementwise_sub", "X Y", axis=1), f32(3), CUBE),
    old("elementwise_pow", "axis", legacy_op("elementwise_pow", "X Y", axis=1), CUBE, f32(3, 3)),
    *(
        old(op, "axis", legacy_op(op, "X Y", axis=1), WHOLE, given([0, 1, 2], "int64"))
        for op in ("equal", "less_than")
    ),
]

ROWS = [
    *BROADCASTS,
    *(
        old(op, "reduce_all", legacy_op(f"reduce_{op}", dim=[0], reduce_all=True), f32(N, 3))
        for op in ("sum", "mean", "max", "min", "prod")
    ),
    old("elementwise_pow", "factor", legacy_op("pow", "X FactorTensor"), CUBE, f32(1)),
    old("one_hot", "dtype", legacy_op("one_hot_v2", depth=3, dtype=3), WHOLE),
    old("thresholded_relu", "no value", legacy_op("thresholded_relu", without=["value"]), f32(W)),
    old(
        "repeat_interleave",
        "no size",
        legacy_op("repeat_interleave", Repeats=2, dim=1, without=["output_size"]),
        f32(N, 3),
    ),
    old("tile", "expand", legacy_op("expand", expand_times=[2, 3]), f32(N, 2)),
    old("topk", "top_k", legacy_op("top_k", outputs="Out Indices", k=2), f32(N, 5)),
    old("flatten", "matrix", legacy_op("flatten2", outputs="Out XShape", axis=2), f32(N, 3, H, 2)),
    old("reshape", "first version", legacy_op("reshape", shape=[0, -1]), CUBE),
    old("transpose", "first version", legacy_op("transpose", axis=[2, 0, 1]), WHOLE),
    old(
        "matmul",
        "alpha",
        legacy_op("matmul", "X Y", transpose_X=True, alpha=0.5),
        f32(N, 3, 4),
        f32(N, 3, 5),
    ),
    old("matmul", "mul", legacy_op("mul", "X Y", x_num_col_dims=2), f32(N, W, 2, 2), f32(4, 5)),
    old("shuffle_channel", "groups", legacy_op("shuffle_channel", group=2), f32(N, 6, H, W)),
    old(
        "pool2d",
        "global",
        legacy_op("pool2d", ksize=[2, 2], pooling_type="avg", global_pooling=True),
        f32(N, 2, H, W),
    ),
    old(
        "pool2d",
        "adaptive maximum",
        legacy_op("pool2d", ksize=[2, 2], pooling_type="max", adaptive=True),
        f32(1, 2, 6, 6),
        refused="adaptive",
    ),
]
