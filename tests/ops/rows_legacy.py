"""Forms that only older Paddles wrote, and that no function of Paddle 3 builds."""

import paddle
import paddle.nn.functional as F

from ops.row import H, N, Row, W, f32, f64, given, i32, i64


def legacy_op(kind, inputs="X", outputs="Out", *, without=(), returns=1, **attributes):
    """A graph of one op that returns its first results. `without` names attributes to omit."""

    def graph(*tensors):
        block = paddle.static.default_main_program().current_block()
        results = {slot: block.create_var(dtype="float32") for slot in outputs.split()}
        slots = dict(zip(inputs.split(), tensors, strict=True))
        op = block.append_op(type=kind, inputs=slots, outputs=results, attrs=dict(attributes))
        for name in without:
            op._remove_attr(name)
        return list(results.values())[:returns] if returns > 1 else next(iter(results.values()))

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
    old(
        "flatten_to_matrix",
        "matrix",
        legacy_op("flatten2", outputs="Out XShape", axis=2),
        f32(N, 3, H, 2),
    ),
    old("reshape", "first version", legacy_op("reshape", shape=[0, -1]), CUBE),
    old("transpose", "first version", legacy_op("transpose", axis=[2, 0, 1]), WHOLE),
    old(
        "matmul",
        "alpha",
        legacy_op("matmul", "X Y", transpose_X=True, alpha=0.5),
        f32(N, 3, 4),
        f32(N, 3, 5),
    ),
    old(
        "matmul_with_flatten",
        "mul",
        legacy_op("mul", "X Y", x_num_col_dims=2),
        f32(N, W, 2, 2),
        f32(4, 5),
    ),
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


def paddle_2(form, graph, *inputs, **options):
    return Row("paddle_2", form, graph, *inputs, legacy=True, **options)


def backward(kind, **bounds):
    """x[start:end:step] on axis 1, with bounds that Python's indexing would have changed."""
    if kind == "strided_slice":
        return legacy_op(kind, "Input", axes=[1], infer_flags=[1], **bounds)
    return legacy_op(kind, "Input", axes=[1], values=[9.0], shape=[1], **bounds)


def resize(kind, slots="X", **attributes):
    method = kind.partition("_")[0]
    return legacy_op(kind, slots, interp_method=method, **{"align_corners": False, **attributes})


IMAGE, SLOTS = f32(N, 6, H, W), "X BatchSize BatchSum BatchSquareSum"
POSITIVE, VARIANCES = f32(3, low=1), [0.1, 0.1, 0.2, 0.2]
SHARES = f32(N, W, low=0.01, high=0.99)
BOXES = {"outputs": "Boxes Variances", "returns": 2, "variances": VARIANCES}
DENSITIES = {"fixed_sizes": [4.0, 9.0], "fixed_ratios": [1.0, 2.0], "densities": [2, 3], **BOXES}

#: Ops that Paddle 3 has dropped or redefined. read/test_paddle2_rows.py runs these.
PADDLE_2_ROWS = [
    *(
        paddle_2(
            f"fc {activation}",
            legacy_op("fc", "Input W Bias", in_num_col_dims=2, activation_type=activation),
            *(f32(N, W, 2, 3), f32(6, 4), f32(1, 4)),
        )
        for activation in ("", "relu")
    ),
    *(
        paddle_2(
            f"lrn {layout} {beta}",
            legacy_op("lrn", outputs="Out MidOut", n=3, alpha=0.2, beta=beta, data_format=layout),
            IMAGE,
        )
        for layout, beta in (("NCHW", 0.75), ("NHWC", 0.5))
    ),
    paddle_2(
        "data_norm", legacy_op("data_norm", SLOTS, "Y Means Scales"), f32(N, 3), *[POSITIVE] * 3
    ),
    paddle_2(
        "data_norm shifted",
        legacy_op(
            "data_norm", f"{SLOTS} scale_w bias", "Y Means Scales", enable_scale_and_shift=True
        ),
        *(f32(N, 3), *[POSITIVE] * 5),
    ),
    paddle_2(
        "anchor_generator",
        legacy_op(
            "anchor_generator",
            "Input",
            "Anchors Variances",
            returns=2,
            anchor_sizes=[32.0, 50.0],
            aspect_ratios=[0.5, 1.0, 3.0],
            variances=VARIANCES,
            stride=[16.0, 8.0],
            offset=0.25,
        ),
        IMAGE,
    ),
    *(
        paddle_2(
            f"density_prior_box {form}",
            legacy_op("density_prior_box", "Input Image", **DENSITIES, **attributes),
            *(f32(1, 1, (3, 4), (5, 2)), f32(1, 1, (37, 50), 44)),
        )
        for form, attributes in {
            "plain": {},
            "flat": {"flatten_to_2d": True, "clip": False, "step_w": 9.0, "step_h": 12.0},
        }.items()
    ),
    paddle_2("soft_relu", legacy_op("soft_relu", threshold=1.5), f32(W)),
    paddle_2("brelu", legacy_op("brelu", t_min=-1.0, t_max=2.0), f32(W)),
    paddle_2("minus", legacy_op("minus", "X Y"), f32(W), f32(W)),
    paddle_2("hardshrink", legacy_op("hard_shrink", threshold=1.0), given([-1.5, -1, 0.5, 1, 2])),
    paddle_2("round", paddle.round, given([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609])),
    paddle_2(
        "column of ids",
        legacy_op("lookup_table", "Ids W", padding_idx=1),
        i64(N, 3, 1, low=0, high=3),
        f32(4, 2),
    ),
    *(
        paddle_2(f"flatten2 {axis}", legacy_op("flatten2", outputs="Out XShape", axis=axis), IMAGE)
        for axis in (0, 1, 3)
    ),
    paddle_2("crop", legacy_op("crop", shape=[1, 2, 3], offsets=[0, 1, 2]), f32(N, 4, W)),
    paddle_2("crop like", legacy_op("crop", "X Y", offsets=[0, 1]), f32(2, 9), f32(2, (3, 5))),
    paddle_2("crop_tensor", lambda x: paddle.crop(x, [-1, 2, -1], [0, 1, 2]), f32(N, 4, W)),
    paddle_2(
        "crop_tensor by tensors",
        lambda x, shape, offsets: paddle.crop(x, shape, offsets),
        *(f32(3, 9), given([2, 4], "int32", [1, -1]), i32(2, low=0, high=1)),
    ),
    *(
        paddle_2(
            f"{kind} {start} {end} {step}",
            backward(kind, starts=[start], ends=[end], **{steps: [step]}),
            f32(N, W),
        )
        for kind, steps in (("strided_slice", "strides"), ("set_value", "steps"))
        for start, end, step in (
            (99, -1, -1),
            (4, -1, -2),
            (-1, -99, -1),
            (-99, -1, -1),
            (-2, -5, -2),
        )
    ),
    paddle_2(
        "strided_slice by tensors",
        lambda x, *bounds: paddle.strided_slice(x, [1], *bounds),
        *(f32(N, W), given([4], "int32", [1]), given([-1], "int32"), given([-2], "int32", [2])),
    ),
    paddle_2(
        "index beside step", lambda x: [x[::2, :, 0], x[-1, ::2], x[::-1, -1, 1]], f32(H, 3, W)
    ),
    paddle_2("tensor index beside step", lambda x, i: x[i, ::2], f32(H, W), given(2, "int64", -1)),
    *(
        paddle_2(f"{kind} by {scale}", resize(kind, scale=scale), f32(1, 2, (10, 11), (20, 7)))
        for mode in ("nearest", "bilinear")
        for kind, scale in (
            (f"{mode}_interp", 0.7),
            (f"{mode}_interp_v2", [0.7, 0.7]),
            (f"{mode}_interp_v2", [1.7, 1.7]),
        )
    ),
    paddle_2(
        "resize by a tensor",
        resize("bilinear_interp_v2", "X Scale"),
        f32(1, 2, 10, 20),
        given([0.7, 0.9]),
    ),
    paddle_2(
        "axis of a float64", legacy_op("elementwise_mul", "X Y", axis=0), f64(N, 3, W), f64(N, 1)
    ),
    paddle_2("cumprod", lambda x: paddle.cumprod(x, 1), f32(N, W)),
    paddle_2("logcumsumexp", lambda x: [paddle.logcumsumexp(x, k) for k in (1, None)], f32(N, W)),
    paddle_2("randperm", lambda: paddle.sort(paddle.randperm(7))),
    paddle_2(
        "gumbel_softmax",
        lambda x: F.gumbel_softmax(x, 0.5, True, 0),
        given([[0, 500], [500, 0], [0, 0]]),
    ),
    paddle_2("bce_loss", legacy_op("bce_loss", "X Label"), SHARES, SHARES),
    paddle_2(
        "kldiv_loss",
        lambda x, y: [F.kl_div(x, y, way) for way in ("none", "mean", "sum", "batchmean")],
        *(f32(N, W), SHARES),
    ),
    paddle_2(
        "sigmoid cross entropy",
        legacy_op("sigmoid_cross_entropy_with_logits", "X Label", normalize=True),
        *(f32(N, W), SHARES),
    ),
    paddle_2(
        "spectral_norm",
        legacy_op("spectral_norm", "Weight U V", dim=1, power_iters=2),
        *(f32(2, 3, 4), f32(3), f32(8)),
    ),
    paddle_2(
        "four bits",
        legacy_op("quantize_linear", "X Scale ZeroPoint", "Y", quant_axis=-1, bit_length=4),
        *(IMAGE, given([2]), given([0])),
    ),
    paddle_2("observer", legacy_op("moving_average_abs_max_scale", "X", "Out OutScale"), IMAGE),
    paddle_2("increment", lambda x: paddle.increment(x * 1, -2.0), f32(1)),
    paddle_2("mean", legacy_op("mean"), IMAGE),
    paddle_2("norm", legacy_op("norm", outputs="Out Norm", axis=1), IMAGE),
    paddle_2("share_data", legacy_op("share_data"), IMAGE),
    paddle_2("memcpy", legacy_op("memcpy", dst_place_type=0), IMAGE),
    paddle_2("fill_any", lambda x: legacy_op("fill_any", value=2.5)(x * 1), f32(N, 3)),
    paddle_2("reverse", legacy_op("reverse", axis=[0, 2]), IMAGE),
    paddle_2("cumsum", legacy_op("cumsum", axis=1, exclusive=True, reverse=True), IMAGE),
    paddle_2("divide", paddle.divide, f32(N, 3), POSITIVE),
    paddle_2(
        "index_select", lambda x, i: paddle.index_select(x, i, 1), IMAGE, i64(3, low=0, high=5)
    ),
    paddle_2(
        "affine_channel",
        legacy_op("affine_channel", "X Scale Bias", data_layout="NCHW"),
        IMAGE,
        f32(6),
        f32(6),
    ),
    paddle_2(
        "group_norm",
        legacy_op("group_norm", "X Scale Bias", "Y Mean Variance", groups=2, epsilon=0.1),
        *(IMAGE, f32(6), f32(6)),
    ),
    paddle_2("p_norm", lambda x: [paddle.norm(x, 3, 1), paddle.norm(x, 1)], f32(N, 3)),
    paddle_2("thresholded_relu", legacy_op("thresholded_relu", threshold=0.5), IMAGE),
    paddle_2(
        "scatter",
        legacy_op("scatter", "X Ids Updates", overwrite=False),
        f32(4, W),
        given([1, 3, 1], "int64"),
        f32(3, W),
    ),
    paddle_2(
        "scatter_nd_add", paddle.scatter_nd_add, f32(4, W), i64(3, 1, low=0, high=3), f32(3, W)
    ),
    paddle_2("roll", lambda x: paddle.roll(x, [1, -2], [1, 3]), IMAGE),
    paddle_2("eye", lambda: [paddle.eye(3), paddle.eye(2, 4)]),
    paddle_2(
        "sized like a batch",
        legacy_op(
            "fill_constant_batch_size_like", "Input", shape=[2, 1], output_dim_idx=1, value=3.0
        ),
        IMAGE,
    ),
    paddle_2(
        "cross entropy",
        legacy_op(
            "softmax_with_cross_entropy", "Logits Label", "Softmax Loss", returns=2, ignore_index=1
        ),
        *(f32(W, 4), i64(W, 1, low=0, high=3)),
    ),
    *(
        paddle_2(f"{kind} {corners}", resize(kind, scale=scale, align_corners=corners), x)
        for corners in (False, True)
        for kind, scale, x in (
            ("linear_interp", 1.5, f32(N, 2, W)),
            ("linear_interp_v2", [1.3], f32(N, 2, W)),
            ("trilinear_interp", 2.0, f32(1, 2, 3, H, W)),
            ("trilinear_interp_v2", [2.0, 0.7, 1.5], f32(1, 2, 3, H, W)),
            ("nearest_interp_v2", [1.5, 0.5], IMAGE),
        )
    ),
]
