import paddle
import paddle.nn.functional as F

from ops.row import C, H, N, Row, W, call, f32, f64, given, i64

IMAGE, IMAGE_NHWC, VOLUME = f32(N, 4, H, W), f32(N, H, W, 4), f32(N, 4, 5, H, W)


def conv(op, form, function, x, filter_shape, legacy=False, **attributes):
    weights = {"w": (f64 if "float64" in form else f32)(*filter_shape, low=-1, high=1)}
    return Row(op, form, call(function, **attributes), x, weights=weights, legacy=legacy)


def batch_norm(x, mean, variance, scale, bias, **attributes):
    return F.batch_norm(x, mean, variance, scale, bias, epsilon=1e-3, **attributes)


def recurrent(kind, with_lengths=False, **attributes):
    def graph(x, *lengths):
        paddle.seed(0)
        layer = kind(3, 4, **attributes)
        layer.eval()
        return layer(x, sequence_length=lengths[0] if lengths else None)

    return graph


def only_result(graph, position):
    return lambda x: paddle.utils.flatten(graph(x))[position]


STATISTICS = {
    "mean": f32(4),
    "variance": f32(4, low=0.01, high=0.1),
    "scale": f32(4),
    "bias": f32(4),
}
AFFINE = {"scale": f32(4), "bias": f32(4)}

CONVOLUTIONS = [
    conv("conv2d", "plain", F.conv2d, IMAGE, (6, 4, 3, 3), padding=1),
    conv("conv2d", "plain", F.conv2d, IMAGE, (6, 4, 3, 3), legacy=True),
    conv(
        "conv2d",
        "attributes",
        F.conv2d,
        IMAGE,
        (6, 2, 3, 2),
        stride=(2, 1),
        dilation=(1, 2),
        groups=2,
        padding=(1, 2),
    ),
    conv("conv2d", "four paddings", F.conv2d, IMAGE, (6, 4, 3, 3), padding=[0, 1, 2, 3]),
    conv("conv2d", "valid", F.conv2d, IMAGE, (6, 4, 3, 3), padding="VALID"),
    conv("conv2d", "same", F.conv2d, IMAGE, (6, 4, 3, 4), padding="SAME", stride=2),
    conv(
        "conv2d",
        "same dilated",
        F.conv2d,
        f32(N, 4, 7, 8),
        (6, 4, 3, 3),
        padding="SAME",
        dilation=2,
    ),
    conv("conv2d", "same long stride", F.conv2d, IMAGE, (6, 4, 2, 1), padding="SAME", stride=4),
    conv("conv2d", "NHWC", F.conv2d, IMAGE_NHWC, (6, 4, 3, 2), padding=1, data_format="NHWC"),
    conv("conv2d", "float64", F.conv2d, f64(N, 4, H, W), (6, 2, 3, 2), padding=1, groups=2),
    conv("conv2d", "1-D", F.conv1d, f32(N, 4, W), (6, 4, 3), padding=[1, 2], stride=2),
    conv("depthwise_conv2d", "plain", F.conv2d, IMAGE, (8, 1, 3, 3), groups=4, padding=1, stride=2),
    conv(
        "depthwise_conv2d", "NHWC", F.conv2d, IMAGE_NHWC, (4, 1, 3, 3), groups=4, data_format="NHWC"
    ),
    conv(
        "conv3d",
        "attributes",
        F.conv3d,
        VOLUME,
        (2, 2, 2, 3, 2),
        groups=2,
        stride=(1, 2, 1),
        dilation=(2, 1, 1),
        padding=[0, 1, 2, 1, 0, 2],
    ),
    conv(
        "conv3d",
        "NDHWC",
        F.conv3d,
        f32(N, 5, H, W, 4),
        (2, 4, 2, 3, 2),
        padding="SAME",
        data_format="NDHWC",
    ),
    conv("conv2d_transpose", "plain", F.conv2d_transpose, IMAGE, (4, 3, 2, 2), stride=2),
    conv(
        "conv2d_transpose", "plain", F.conv2d_transpose, IMAGE, (4, 3, 2, 2), stride=2, legacy=True
    ),
    conv(
        "conv2d_transpose",
        "attributes",
        F.conv2d_transpose,
        IMAGE,
        (4, 3, 3, 2),
        stride=(2, 3),
        groups=2,
        dilation=(1, 2),
        padding=[0, 1, 2, 1],
        output_padding=(1, 2),
    ),
    conv(
        "conv2d_transpose",
        "output size",
        F.conv2d_transpose,
        f32(N, 4, 5, 6),
        (4, 3, 3, 3),
        stride=2,
        padding=1,
        output_size=[10, 11],
    ),
    conv(
        "conv2d_transpose",
        "same",
        F.conv2d_transpose,
        f32(N, 4, 5, 6),
        (4, 3, 3, 4),
        stride=2,
        padding="SAME",
    ),
    conv(
        "conv2d_transpose",
        "same dynamic",
        F.conv2d_transpose,
        IMAGE,
        (4, 3, 3, 4),
        stride=2,
        padding="SAME",
    ),
    conv(
        "conv2d_transpose",
        "NHWC",
        F.conv2d_transpose,
        IMAGE_NHWC,
        (4, 3, 3, 3),
        stride=2,
        data_format="NHWC",
    ),
    conv(
        "conv2d_transpose",
        "1-D",
        F.conv1d_transpose,
        f32(N, 4, W),
        (4, 3, 3),
        stride=2,
        padding=1,
        output_padding=1,
    ),
    conv(
        "depthwise_conv2d_transpose",
        "plain",
        F.conv2d_transpose,
        IMAGE,
        (4, 1, 4, 4),
        stride=2,
        padding=1,
        groups=4,
    ),
    conv(
        "conv3d_transpose",
        "attributes",
        F.conv3d_transpose,
        VOLUME,
        (4, 1, 2, 3, 2),
        stride=2,
        padding=[0, 1, 1],
        output_padding=[1, 0, 1],
        groups=2,
    ),
    conv(
        "conv3d_transpose",
        "NDHWC",
        F.conv3d_transpose,
        f32(N, 3, 4, 5, 4),
        (4, 2, 2, 3, 2),
        stride=2,
        output_size=[7, 9, 11],
        data_format="NDHWC",
    ),
    Row(
        "conv2d_transpose",
        "float64",
        call(F.conv2d_transpose, stride=2),
        f64(N, 4, H, W),
        f64(4, 2, 3, 3),
        refused="float64",
    ),
    Row(
        "conv2d_transpose",
        "output size at run time",
        lambda x, w, like: F.conv2d_transpose(x, w, stride=2, output_size=paddle.shape(like)),
        f32(1, 4, (3, 4), 3),
        f32(4, 2, 3, 3),
        f32((8, 9), 7),
    ),
]

NORMS = [
    Row("batch_norm", "image", batch_norm, IMAGE, weights=STATISTICS, emits="BatchNormalization"),
    Row("batch_norm", "image", batch_norm, IMAGE, weights=STATISTICS, legacy=True),
    Row("batch_norm", "matrix", call(batch_norm, data_format="NC"), f32(N, 4), weights=STATISTICS),
    Row("batch_norm", "NHWC", call(batch_norm, data_format="NHWC"), IMAGE_NHWC, weights=STATISTICS),
    Row("batch_norm", "no scale", call(batch_norm, None, None), IMAGE, f32(4), f32(4, low=0.1)),
    Row("batch_norm", "float64", batch_norm, f64(N, 4, W), f64(4), f64(4, low=0.1), f64(4), f64(4)),
    Row("batch_norm", "training", call(batch_norm, training=True), IMAGE, weights=STATISTICS),
    Row(
        "batch_norm",
        "batch statistics",
        call(batch_norm, use_global_stats=False),
        IMAGE,
        weights=STATISTICS,
    ),
    Row(
        "instance_norm",
        "affine",
        lambda x, scale, bias: F.instance_norm(x, weight=scale, bias=bias, eps=0.1),
        IMAGE,
        weights=AFFINE,
        emits="InstanceNormalization",
    ),
    Row("instance_norm", "bare", F.instance_norm, f32(N, C, W)),
    Row("instance_norm", "float64", F.instance_norm, f64(N, 4, H, W)),
    Row(
        "group_norm",
        "affine",
        lambda x, scale, bias: F.group_norm(x, 2, 0.1, scale, bias),
        IMAGE,
        weights=AFFINE,
        emits="InstanceNormalization",
    ),
    Row(
        "group_norm",
        "affine",
        lambda x, scale, bias: F.group_norm(x, 2, 0.1, scale, bias),
        IMAGE,
        weights=AFFINE,
        legacy=True,
    ),
    Row(
        "group_norm",
        "NHWC",
        lambda x, scale, bias: F.group_norm(x, 2, 0.1, scale, bias, "NHWC"),
        IMAGE_NHWC,
        weights=AFFINE,
    ),
    Row("group_norm", "bare", call(F.group_norm, 2), f32(N, 6)),
    Row("group_norm", "float64", call(F.group_norm, 2, 0.1), f64(N, 4, 2, H, W)),
    Row(
        "layer_norm",
        "affine",
        lambda x, scale, bias: F.layer_norm(x, 4, scale, bias, 1e-3),
        f32(N, W, 4, low=0, high=0.1),
        weights=AFFINE,
        emits={17: "LayerNormalization"},
    ),
    Row(
        "layer_norm",
        "two axes",
        lambda x, bias: F.layer_norm(x, [3, 4], None, bias),
        f32(N, 3, 4),
        f32(12),
    ),
    Row("layer_norm", "bare", call(F.layer_norm, 4), f32(N, 4), legacy=True),
    Row("layer_norm", "float64", lambda x, scale: F.layer_norm(x, 4, scale), f64(N, W, 4), f64(4)),
    *(
        Row(
            "affine_channel",
            layout,
            call(paddle._C_ops.affine_channel, layout),
            f32(N, 4, 4, 4),
            weights=AFFINE,
        )
        for layout in ("NCHW", "NHWC")
    ),
]

PADS = [
    *(
        row
        for mode in ("constant", "reflect", "replicate", "circular")
        for row in [
            Row("pad3d", mode, call(F.pad, [1, 2, 3, 0], mode, 1.5), IMAGE),
            Row(
                "pad3d",
                f"{mode} NDHWC int64",
                call(F.pad, [1, 2, 3, 0, 0, 1], mode, 2, "NDHWC"),
                i64(N, 3, H, W, 2),
            ),
            Row(
                "pad3d",
                f"{mode} at run time",
                call(F.pad, mode),
                f64(N, 2, H, W),
                given([1, 2, 3, 0], "int32", [0, 1, 0, 2]),
            ),
        ]
    ),
    Row("pad3d", "constant", call(F.pad, [1, 2, 3, 0], value=1.5), IMAGE, legacy=True, emits="Pad"),
    Row("pad3d", "cropping", call(F.pad, [-1, 2, 1, -2]), f64(N, 2, H, W)),
    Row(
        "pad", "every axis", call(F.pad, [0, 1, 2, 0, 1, 3], value=-1.5), f32(N, C, W), emits="Pad"
    ),
    Row("pad", "int64", call(F.pad, [0, 1, 2, 0], value=7), i64(N, W)),
    Row(
        "pad pool2d",
        "zeros before a maximum",
        lambda x: F.max_pool2d(F.pad(x, [0, 0, 0, 0, 1, 1, 1, 1]), 3, 2),
        f32(N, 2, H, W, high=-1),
    ),
    Row(
        "pad3d pool2d",
        "zeros before a maximum",
        lambda x: F.max_pool2d(F.pad(x, [1, 1, 1, 1]), 3, 2),
        f32(N, 2, H, W, high=-1),
    ),
    Row(
        "pad pool2d",
        "zeros before a mean",
        lambda x: F.avg_pool2d(F.pad(x, [0, 0, 0, 0, 1, 1, 1, 1]), 3, 2, 1),
        IMAGE,
    ),
]

SHUFFLES = [
    Row(
        "pixel_shuffle",
        "NCHW",
        call(F.pixel_shuffle, 2),
        f32(N, 8, H, W),
        emits={11: "DepthToSpace"},
    ),
    Row("pixel_shuffle", "NHWC", call(F.pixel_shuffle, 2, "NHWC"), f64(N, H, W, 8)),
    *(
        row
        for layout in ("NCHW", "NHWC")
        for row in [
            Row("pixel_unshuffle", layout, call(F.pixel_unshuffle, 2, layout), f32(N, 4, 8, 6)),
            Row("channel_shuffle", layout, call(F.channel_shuffle, 2, layout), f32(N, 6, H, 6)),
            Row(
                "temporal_shift",
                layout,
                call(F.temporal_shift, 3, 0.3, data_format=layout),
                f32((3, 6), 9, H, 9),
            ),
        ]
    ),
    Row("unfold", "attributes", call(F.unfold, [3, 2], [2, 1], [1, 0, 2, 3], [1, 2]), IMAGE),
    Row("unfold", "float64", call(F.unfold, 2), f64(N, C, 4, 5)),
    Row(
        "fold",
        "attributes",
        call(F.fold, [7, 6], [3, 2], [2, 1], [1, 0, 2, 0], [1, 2]),
        f32(2, 12, 16),
    ),
    Row("fold", "gaps", call(F.fold, [7, 6], 2, 3), f64(2, 8, 4)),
]

RECURRENT = [
    Row("rnn", f"{name} {form}", recurrent(kind, **fixed, **attributes), *inputs, emits=emits)
    for name, kind, fixed, emits in [
        ("lstm", paddle.nn.LSTM, {}, "LSTM"),
        ("gru", paddle.nn.GRU, {}, "GRU"),
        ("tanh", paddle.nn.SimpleRNN, {}, "RNN"),
        ("relu", paddle.nn.SimpleRNN, {"activation": "relu"}, "RNN"),
    ]
    for form, attributes, inputs in [
        ("plain", {"time_major": True}, [f32(W, N, 3)]),
        ("deep", {"num_layers": 2, "direction": "bidirect", "dropout": 0.5}, [f32(N, W, 3)]),
        (
            "lengths",
            {"direction": "bidirect"},
            [f32(3, 5, 3), given([5, 2, 0], "int32", [1, 3, 4])],
        ),
    ]
] + [
    Row("rnn", f"{name} result {i}", only_result(recurrent(kind), i), f32(N, W, 3))
    for name, kind in [("lstm", paddle.nn.LSTM), ("gru", paddle.nn.GRU)]
    for i in (0, -1)
]


def cross_entropy(logits, label, soft=False, softmax=True, ignore=-100, axis=-1):
    return paddle._C_ops.cross_entropy_with_softmax(
        logits, label, soft, softmax, True, ignore, axis
    )


LOSSES = [
    Row(
        "cross_entropy_with_softmax",
        "labels",
        cross_entropy,
        f32(N, W, 4),
        i64(N, W, 1, low=0, high=3),
    ),
    Row(
        "cross_entropy_with_softmax",
        "ignored",
        call(cross_entropy, ignore=2, axis=1),
        f32(N, 4, W),
        i64(N, 1, W, low=0, high=3),
    ),
    Row(
        "cross_entropy_with_softmax",
        "ignored by default",
        cross_entropy,
        f64(3, 4),
        given([[1], [-100], [3]], "int64"),
    ),
    Row(
        "cross_entropy_with_softmax",
        "soft",
        call(cross_entropy, True, axis=1),
        f32(N, 4, W),
        f32(N, 4, W, low=0, high=1),
    ),
    Row(
        "cross_entropy_with_softmax",
        "probabilities",
        call(cross_entropy, softmax=False),
        f32(N, 4, low=0.1, high=1),
        i64(N, 1, low=0, high=3),
    ),
]

ROWS = [*CONVOLUTIONS, *NORMS, *PADS, *SHUFFLES, *RECURRENT, *LOSSES]
