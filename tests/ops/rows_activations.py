import numpy as np
import paddle
import paddle.nn.functional as F

from ops.row import C, N, Row, W, call, f32, f64, given, on_each

EXTREMES = given([-1e30, -200, -30, -3, -1, -0.5, -1e-9, 0, 1e-9, 0.5, 1, 3, 6, 30, 200, 1e30])


def activation(op, function, emits="", form="default"):
    """Far from zero, 0-D and of unknown size in one model; then in float64."""
    graph = on_each(function)
    return [
        Row(op, form, graph, f32(N, 3, W, low=-8, high=8), f32(), EXTREMES, emits=emits),
        Row(op, f"{form} float64", graph, f64(N, W), f64()),
    ]


ROWS = [
    *activation("relu", F.relu, "Relu"),
    *activation("sigmoid", F.sigmoid, "Sigmoid"),
    *activation("tanh", F.tanh, "Tanh"),
    *activation("relu6", F.relu6, "Clip"),
    *activation("leaky_relu", call(F.leaky_relu, 0.1), "LeakyRelu"),
    *activation("leaky_relu", call(F.leaky_relu, 1.5), form="steep"),
    *activation("elu", call(F.elu, 0.3), "Elu"),
    *activation("celu", call(F.celu, 0.3)),
    *activation("selu", call(F.selu, 1.2, 0.7), "Selu"),
    Row(
        "gelu",
        "exact",
        on_each(F.gelu),
        f32(N, W),
        f32(),
        EXTREMES,
        lowest=9,
        emits={9: "Erf", 20: "Gelu"},
    ),
    Row("gelu", "exact float64", F.gelu, f64(W), refused="float64"),
    *activation("gelu", call(F.gelu, True), {7: "Tanh", 20: "Gelu"}, form="tanh"),
    *activation("silu", F.silu, "Sigmoid"),
    *activation("swish", F.swish, "Sigmoid"),
    *activation("mish", F.mish, "Softplus"),
    *activation("softplus", F.softplus, "Softplus"),
    *activation("softplus", call(F.softplus, 2.5, 1.5), form="low threshold"),
    *activation("softsign", F.softsign),
    *activation("logsigmoid", F.log_sigmoid),
    *activation("hardsigmoid", call(F.hardsigmoid, 0.3, 0.4), "HardSigmoid"),
    *activation("hardswish", F.hardswish, {7: "HardSigmoid", 14: "HardSwish"}),
    *activation("hardtanh", call(F.hardtanh, -0.7, 2.0), "Clip"),
    *activation("hardshrink", call(F.hardshrink, 1.0)),
    *activation("softshrink", call(F.softshrink, 1.0)),
    *activation("tanh_shrink", F.tanhshrink),
    *activation("thresholded_relu", call(F.thresholded_relu, 0.5, -2.0)),
    *activation("stanh", call(paddle.stanh, 0.5, 2.0)),
    Row("leaky_relu", "slope", call(F.leaky_relu, 0.1), f32(N, W), legacy=True),
    Row("relu6", "default", F.relu6, f32(N, W, high=9), legacy=True),
    Row("hardswish", "default", F.hardswish, f32(N, W, low=-5, high=5), legacy=True),
    Row("prelu", "one slope", F.prelu, f32(N, 3, W), f32(1), emits="PRelu"),
    Row("prelu", "0-D", F.prelu, f32(), f32(1)),
    Row("prelu", "channels", F.prelu, f32(N, 3, 3, 3), f32(3), emits="PRelu"),
    Row("prelu", "matrix", F.prelu, f32(N, 3), f32(3)),
    Row("prelu", "NHWC", call(F.prelu, "NHWC"), f32(N, 3, 3, 3), f32(3)),
    Row("prelu", "float64", F.prelu, f64(N, 3, W), f64(3)),
    Row(
        "prelu",
        "each element",
        lambda x, alpha: paddle._C_ops.prelu(x, alpha, "NCHW", "element"),
        f32(N, 3, 4, 5),
        f32(1, 3, 4, 5),
    ),
    Row("maxout", "both layouts", lambda x: [F.maxout(x, 2), F.maxout(x, 3, -1)], f32(N, 4, W, 6)),
    *(
        row
        for op, function in [("softmax", F.softmax), ("log_softmax", F.log_softmax)]
        for row in [
            Row(op, "each axis", lambda x, f=function: [f(x, a) for a in (0, 1, -1)], f32(N, C, W)),
            Row(op, "0-D", function, f32()),
            Row(op, "float64", call(function, -2), f64(N, C, W)),
            Row(op, "peaked", function, given([[0, 90, -5], [1e4, 1e4, 1e4 - 1]])),
        ]
    ),
    Row(
        "softmax log_softmax",
        "masked",
        lambda x: [F.softmax(x), F.log_softmax(x)],
        given([[0, -np.inf, 1], [-1e9, 2, -1e9]]),
    ),
    *(
        Row("dropout", mode, call(F.dropout, 0.3, training=False, mode=mode), x, legacy=legacy)
        for mode, x in [("upscale_in_train", f32(N, W)), ("downscale_in_infer", f64(N, W))]
        for legacy in (False, True)
    ),
]
