"""The ops of quantised models, each alone. frontend/test_int8.py has whole networks."""

import numpy as np
import paddle
from paddle import _C_ops

from ops.row import Input, N, Row, W, f32, given, integers
from ops.rows_legacy import legacy_op

X, FILTER = f32(N, 3, W), f32(4, 3, 2, 2)
SCALES = {0: f32(4, low=1), 1: f32(3, low=1), -1: given([2.5])}
PAIR = {7: "", 10: "QuantizeLinear DequantizeLinear"}
STORED = {7: "", 10: "DequantizeLinear"}
#: Only a layer's integer kernel can use a scale for each channel.
WIDENED = {7: "", 10: "Cast Mul"}


def quantized(*shape):
    whole = integers("int8", *shape, low=-128, high=127)
    return Input(shape, lambda rng, size: whole.draw(rng, size).astype("float32"))


def linear(kind, axis=-1, without=("qmin", "qmax"), **attributes):
    """In a legacy program: Paddle 3.3.1's new executor quantises in dequantize_linear."""
    op = legacy_op(kind, "X Scale ZeroPoint", "Y", without=without, quant_axis=axis, **attributes)
    return lambda x, scale: op(x, scale, scale)


def there_and_back(**options):
    there, back = (linear(kind, **options) for kind in ("quantize_linear", "dequantize_linear"))
    return lambda x, scale: back(there(x, scale), scale)


def in_pir(name, highest=127):
    def graph(x, scale):
        state, options = paddle.ones([1]), (-1, 8, -highest - 1, highest, 0, True, False)
        return getattr(_C_ops, name)(x, scale, scale, state, state, *options)[0]

    return graph


def with_formula(graph, formula):
    graph.formula = formula
    return graph


def by_channel_largest(x):
    largest = np.abs(x).max((1, 2), keepdims=True)
    return [np.round(x * (127 / largest)), largest.ravel()]


def by_saved_scale(name):
    def graph(x, scale):
        if "range" in name:
            return getattr(_C_ops, name)(x, scale, paddle.ones([1], "int64"), 9, 8, True, 1)[0]
        return getattr(_C_ops, name)(x, scale, scale, scale, 0.9, 8, True, 1)[0]

    return graph


def by_largest(name, round_type, axis):
    """Of an input, and of a weight."""
    more = [] if axis < 0 else [axis]
    return lambda x, w: [getattr(_C_ops, name)(y, 8, round_type, *more) for y in (x, w)]


def by_channel_scales(x, scales):
    block = paddle.static.default_main_program().current_block()
    out, attributes = block.create_var(dtype="float32"), {"quant_axis": 1, "is_test": True}
    outputs = {"Out": out, "OutScale": scales}
    kind = "fake_channel_wise_quantize_abs_max"
    block.append_op(type=kind, inputs={"X": x}, outputs=outputs, attrs=attributes)
    return out


def pair(form, graph, *inputs, **options):
    return Row("quantize_linear dequantize_linear", form, graph, *inputs, legacy=True, **options)


ONE_SCALE = {"scale": SCALES[-1]}
SAVED = """fake_quantize_range_abs_max fake_quantize_moving_average_abs_max
fake_quantize_dequantize_moving_average_abs_max""".split()

FOUR_BITS = {"bit_length": 4, "qmin": -8, "qmax": 7, "without": ()}

ROWS = [
    pair("plain", there_and_back(), X, weights=ONE_SCALE, emits=PAIR, avoids={13: "Cast Mul"}),
    pair("ties", there_and_back(), given([-200, -2.5, 0.5, 1.5, 200]), given([127])),
    pair("ties away", there_and_back(round_type=1), given([-200, -2.5, 0.5]), given([127])),
    pair("4 bits", there_and_back(**FOUR_BITS), X, weights=ONE_SCALE, avoids="QuantizeLinear"),
    pair("channels", there_and_back(axis=1), X, weights={"scale": SCALES[1]}),
    pair("scale of 0", there_and_back(), X, weights={"scale": given([0])}),
    pair("observer", there_and_back(only_observer=True), X, weights=ONE_SCALE, avoids="Mul"),
    Row("quantize_linear", "alone", in_pir("quantize_linear"), X, weights=ONE_SCALE),
    Row("quantize_linear", "fp8", in_pir("quantize_linear", 448), X, SCALES[-1], refused="float8"),
    Row(
        "dequantize_linear",
        "alone",
        with_formula(in_pir("dequantize_linear"), lambda x, scale: [x * scale / 127]),
        *(quantized(N, 3), SCALES[-1]),
    ),
    Row(
        "fake_channel_wise_quantize_abs_max",
        "scales not saved",  # Saving sets is_test, and Paddle then finds no scales.
        with_formula(
            lambda x: _C_ops.fake_channel_wise_quantize_abs_max(x, 8, 1, 0, True),
            by_channel_largest,
        ),
        X,
    ),
    Row(
        "quantize_linear",
        "scales saved as an output",
        by_channel_scales,
        X,
        weights={"scales": SCALES[1]},
        legacy=True,
    ),
    *(
        Row(
            "dequantize_linear",
            f"weight {form}",
            lambda x, w, scale, axis=axis: x + linear("dequantize_linear", axis)(w, scale),
            f32(1),
            weights={"w": weight, "scale": scale},
            emits="" if form == "of fractions" else STORED if axis < 0 else WIDENED,
            legacy=True,
        )
        for form, axis, weight, scale in [
            *((f"along {axis}", axis, quantized(4, 3, 2), scale) for axis, scale in SCALES.items()),
            ("with a dead channel", 0, quantized(2, 3), given([0, 2])),
            ("of fractions", 0, FILTER, SCALES[0]),
        ]
    ),
    *(Row(op, "saved", by_saved_scale(op), X, weights=ONE_SCALE) for op in SAVED),
    *(
        Row(
            op,
            "old",
            lambda x, scale, op=op: legacy_op(op, "X InScale", "Out OutScale", is_test=True)(
                x, scale
            ),
            X,
            weights=ONE_SCALE,
            legacy=True,
        )
        for op in SAVED
    ),
    *(
        row
        for op, axis, round_type in [
            ("fake_quantize_abs_max", -1, 1),
            ("fake_quantize_dequantize_abs_max", -1, 1),
            ("fake_channel_wise_quantize_dequantize_abs_max", 0, 1),
            ("fake_channel_wise_quantize_dequantize_abs_max", 1, 0),
        ]
        for row in [
            Row(op, f"{axis}", by_largest(op, round_type, axis), X, weights={"w": FILTER}),
            Row(
                op,
                f"old {axis}",
                legacy_op(
                    op, "X", "Out OutScale", returns=2, **{"quant_axis": 1} if axis > 0 else {}
                ),
                X,
                legacy=True,
            ),
        ]
    ),
    Row(
        "fake_dequantize_max_abs",
        "product",
        lambda x, scale: _C_ops.fake_dequantize_max_abs(x, scale, 5000.0),
        *(X, SCALES[-1]),
    ),
    Row(
        "fake_dequantize_max_abs",
        "old",
        legacy_op("fake_dequantize_max_abs", "X Scale", max_range=127.0),
        *(X, SCALES[-1]),
        legacy=True,
    ),
    *(
        Row(
            "fake_channel_wise_dequantize_max_abs",
            form,
            lambda x, *scales, rest=rest: _C_ops.fake_channel_wise_dequantize_max_abs(
                x * 1000, list(scales), *rest
            ),
            *inputs,
        )
        for form, rest, inputs in [
            ("weight", ([8], 1, 1), (X, SCALES[1])),
            ("product", ([8, 6], 0, 1), (X, SCALES[1], SCALES[-1])),
            ("product of rows", ([8, 8], 1, 2), (f32(N, W, 4), SCALES[0], SCALES[-1])),
        ]
    ),
    Row(
        "dequantize_abs_max",
        "bytes",
        lambda x, scale: _C_ops.dequantize_abs_max(x, scale, 127.0),
        *(integers("int8", N, 5, low=-128, high=127), SCALES[-1]),
    ),
    Row(
        "dequantize_log",
        "bytes",
        _C_ops.dequantize_log,
        *(given([-128, -1, 0, 5, 127], "int8"), f32(128)),
    ),
]
