"""Affine ops and parallel branches fold into convolutions and products, and near misses do not."""

import gc
import operator

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import p2o_ext
from onnxbase import normal, uniform
from p2o_ext.builder.emitter import Emitter


def batch_norm(rng, channels, **options):
    mean, scale, bias = (normal(rng, channels) for _ in range(3))
    arrays = mean, uniform(rng, 0.5, 2, channels), scale, bias
    return lambda x: F.batch_norm(x, *map(paddle.assign, arrays), **options)


def constant(rng, *shape):
    return paddle.assign(uniform(rng, 0.5, 2, *shape))


def conv(rng, x, kernel=(3, 3), channels=(4, 4), groups=1, **options):
    weight = paddle.assign(normal(rng, channels[1], channels[0] // groups, *kernel) / 4)
    return F.conv2d(x, weight, groups=groups, **options)


def both_read(y):
    return y, y * 2


def transposed(rng, x):
    y = F.conv2d_transpose(
        x * constant(rng, 4, 1, 1), constant(rng, 4, 3, 2, 2), groups=2, stride=2
    )
    return batch_norm(rng, 6)(y)


def channels_last(rng, x):
    y = conv(rng, x.transpose([0, 2, 3, 1]) * constant(rng, 4), data_format="NHWC")
    return batch_norm(rng, 4, data_format="NHWC")(y)


def frozen_norm(rng, x):
    scale = constant(rng, 4) * paddle.rsqrt(constant(rng, 4) + 1e-5)
    return conv(rng, x) * scale.reshape([1, -1, 1, 1]) - constant(rng, 4).unsqueeze([0, 2, 3])


def branches(rng, x):
    total = 0 + batch_norm(rng, 4)(x)
    total += batch_norm(rng, 4)(conv(rng, x, (1, 1), groups=2))
    total += batch_norm(rng, 4)(conv(rng, x, groups=2, padding=2, dilation=2))
    return (total + conv(rng, x, (1, 3), groups=2, padding=(0, 2), dilation=2)) * 3


def one_axis(rng, x, along):
    y = F.conv1d(x.flatten(2), constant(rng, 36, 4, 1), constant(rng, 36))
    return batch_norm(rng, 36, data_format="NCL")(y) * constant(rng, *along)


def rows(x):
    return x.mean([2, 3])


ONE_CONV = {"Conv": 1}
#: A graph of x, which is [2, 4, 6, 6] -> the nodes that it leaves.
FOLDS = {
    "bias_norm_scale": (
        lambda r, x: 2 - batch_norm(r, 4)(conv(r, x, bias=constant(r, 4))) / constant(r, 4, 1, 1),
        ONE_CONV,
    ),
    "frozen_norm": (frozen_norm, ONE_CONV),
    "before": (lambda r, x: conv(r, batch_norm(r, 4)(x) * 2 + 1, groups=2), ONE_CONV),
    "before_two": (lambda r, x: [conv(r, y) for y in [x * 2 + 1] * 2], {"Conv": 2}),
    "before_padding": (lambda r, x: conv(r, x * 2 + 1, padding=1), {"Add": 1, "Conv": 1}),
    "before_same": (lambda r, x: conv(r, x * 2 + 1, padding="SAME"), {"Add": 1, "Conv": 1}),
    "transposed": (transposed, {"ConvTranspose": 1}),
    "channels_last": (channels_last, {"Conv": 1, "Transpose": 1}),
    "one_axis": (
        lambda r, x: one_axis(r, x, (36, 1)),
        {"Reshape": 1, "Unsqueeze": 1, "Conv": 1, "Squeeze": 1},
    ),
    "branches": (branches, ONE_CONV),
    "residual": (lambda r, x: x + conv(r, x, padding=1), ONE_CONV),
    "strided_branches": (
        lambda r, x: conv(r, x, (1, 1), stride=2) + conv(r, x, stride=2, padding=1),
        ONE_CONV,
    ),
    "matrix": (
        lambda r, x: batch_norm(r, 3)(F.linear(rows(x) * 2 - 1, constant(r, 4, 3), constant(r, 3))),
        {"ReduceMean": 1, "Gemm": 1},
    ),
    "product": (
        lambda r, x: (
            (paddle.matmul(x + 1, constant(r, 5, 6), transpose_y=True) + 2) * constant(r, 5)
        ),
        {"MatMul": 1, "Add": 1},
    ),
}
#: -> a node that must stay, and how often.
NEAR_MISSES = {
    "read_twice": (lambda r, x: both_read(conv(r, x)), "Mul", 1),
    "along_width": (lambda r, x: conv(r, x) * constant(r, 4), "Mul", 1),
    "along_one_axis": (lambda r, x: one_axis(r, x, (36,)), "Mul", 1),
    "along_batch": (lambda r, x: conv(r, x, channels=(4, 2)) * constant(r, 2, 1, 1, 1), "Mul", 1),
    "adds_channels": (lambda r, x: conv(r, x, channels=(4, 1)) * constant(r, 3, 1, 1), "Mul", 1),
    "adds_an_axis": (lambda r, x: conv(r, x) * constant(r, 1, 1, 1, 1, 1), "Mul", 1),
    "gives_channels": (lambda r, x: conv(r, x[:, :1] * constant(r, 4, 1, 1)), "Mul", 1),
    "reciprocal": (lambda r, x: constant(r, 1) / conv(r, x, bias=constant(r, 4) + 50), "Div", 1),
    "vanishing": (lambda r, x: conv(r, x) * 2.0**-100, "Mul", 1),
    "shift_and_padding": (lambda r, x: conv(r, x + 1, padding=1), "Add", 1),
    "shift_and_overlap": (
        lambda r, x: F.conv2d_transpose(x + 1, constant(r, 4, 2, 3, 3)),
        "Add",
        1,
    ),
    "cancelling_shift": (lambda r, x: conv(r, F.relu(x + 1e4) - 1e4), "Add", 2),
    "input_read_twice": (
        lambda r, x: [f(y) for y in [x * 2] for f in (F.relu, lambda y: conv(r, y))],
        "Mul",
        1,
    ),
    "off_centre": (
        lambda r, x: conv(r, x, padding=1) + conv(r, x, padding=[2, 0, 2, 0]),
        "Conv",
        2,
    ),
    "other_dilation": (
        lambda r, x: conv(r, x, padding=1) + conv(r, x, padding=2, dilation=2),
        "Conv",
        2,
    ),
    "other_groups": (lambda r, x: conv(r, x) + conv(r, x, groups=2), "Conv", 2),
    "other_input": (lambda r, x: conv(r, x) + conv(r, F.relu(x)), "Conv", 2),
    "crossed": (
        lambda r, x: conv(r, x, (1, 5), padding=(0, 2)) + conv(r, x, (5, 1), padding=(2, 0)),
        "Conv",
        2,
    ),
    "broadcast_residual": (lambda r, x: x + conv(r, x, (6, 6)), "Add", 1),
    "product_along_rows": (
        lambda r, x: paddle.matmul(x, constant(r, 6, 6)) * constant(r, 6, 1),
        "Mul",
        1,
    ),
}


def exported(op_case, rng, graph, opset=13, **options):
    x = normal(rng, 2, 4, 6, 6)
    result = op_case(lambda x: graph(rng, x), [x]).export(opset, **options)
    result.assert_matches_paddle([x])
    return result


@pytest.mark.parametrize("name", FOLDS)
def test_folds(op_case, rng, name):
    graph, nodes = FOLDS[name]
    assert exported(op_case, rng, graph, 7).onnx_ops == nodes


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(op_case, rng, name):
    graph, op_type, count = NEAR_MISSES[name]
    assert exported(op_case, rng, graph).onnx_ops[op_type] == count


def test_batch_statistics_are_not_folded(op_case, rng):
    def graph(rng, x):
        statistics = [paddle.create_parameter([4], "float32") for _ in range(4)]
        return F.batch_norm(conv(rng, x), *statistics, training=True, use_global_stats=False)

    x = normal(rng, 2, 4, 6, 6)
    case = op_case(lambda x: graph(rng, x), [x])
    assert case.export().onnx_ops == case.export(fuse=False).onnx_ops


def conv_norm(rng, x):
    return F.relu(batch_norm(rng, 4)(conv(rng, x)))


def test_no_fuse_gives_each_op_and_both_count_the_same_ops(op_case, rng):
    fused, plain = (exported(op_case, rng, conv_norm, fuse=fuse) for fuse in (True, False))
    assert fused.onnx_ops == {"Conv": 1, "Relu": 1}
    assert plain.onnx_ops == {"Conv": 1, "BatchNormalization": 1, "Relu": 1}
    assert fused.result.ops == plain.result.ops


def test_a_fused_result_has_the_name_of_its_last_op_alone(op_case, rng):
    def names(fuse):
        nodes = exported(op_case, rng, conv_norm, fuse=fuse).model.graph.node
        return [node.output[0] for node in nodes]

    assert names(True) == names(False)[1:]


def test_verify_names_the_last_op_of_a_fold_that_differs(op_case, rng):
    result = exported(op_case, rng, lambda rng, x: conv_norm(rng, conv_norm(rng, x) * 2 + 1))
    second = [node for node in result.model.graph.node if node.op_type == "Conv"][1]
    [bias] = (x for x in result.model.graph.initializer if x.name == second.input[2])
    bias.CopyFrom(onnx.numpy_helper.from_array(np.full(4, 9, "float32"), bias.name))
    onnx.save(result.model, result.path)
    found = p2o_ext.verify(result.case.folder, result.path).first_divergence
    assert (found.op, found.place) == ("batch_norm", second.name.removesuffix("/Conv"))


def test_a_cut_before_an_op_that_would_fold(op_case, rng):
    x = normal(rng, 2, 4, 6, 6)
    case = op_case(lambda x: conv_norm(rng, x), [x])
    fused, plain = (case.export(cut_before=["batch_norm"], fuse=fuse) for fuse in (True, False))
    np.testing.assert_array_equal(fused.run([x]), plain.run([x]))


def test_an_op_with_a_users_rule_stays(op_case, rng):
    x = normal(rng, 2, 4, 6, 6)
    case = op_case(lambda x: conv(rng, x) * constant(rng, 1), [x])
    rule = p2o_ext.register_mapper("multiply", replace=True)(lambda g, x, y: g.op("Sub", x, y))
    try:
        result = case.export()
    finally:
        rule.remove()
    assert (result.onnx_ops, result.converted_by("multiply")[0]) == ({"Conv": 1, "Sub": 1}, "user")


@pytest.mark.parametrize("channels", [1, "c"])
def test_a_factor_that_may_give_the_channels_stays_and_the_rest_is_fused(op_case, rng, channels):
    case = op_case(
        lambda x: conv_norm(rng, x * constant(rng, 1, 4, 1, 1)), [normal(rng, 2, 4, 6, 6)]
    )
    grey = normal(rng, 2, 1, 6, 6)
    result = case.export(input_shapes={"x0": [2, channels, 6, 6]})
    np.testing.assert_allclose(
        result.run([grey])[0], case.run_paddle([grey.repeat(4, 1)])[0], atol=1e-5
    )
    assert result.onnx_ops == {"Mul": 1, "Conv": 1, "Relu": 1}


def test_an_export_leaves_no_graph_behind(op_case, rng):
    def emitters():
        gc.collect()
        return sum(type(item) is Emitter for item in gc.get_objects())

    before = emitters()
    exported(op_case, rng, conv_norm, static_shapes=True)
    assert emitters() <= before


def test_a_large_shared_weight_is_stored_once(op_case, rng):
    x, weights = normal(rng, 2, 300), {"w": normal(rng, 300, 300) / 20}
    result = op_case(lambda x, w: (x @ w * 2) @ w * 3, [x], weights=weights).export()
    result.assert_matches_paddle([x])
    assert result.path.stat().st_size < 1.1 * weights["w"].nbytes


def test_a_tiny_factor_stays_out_of_half_precision_weights(op_case, rng):
    x = normal(rng, 2, 4, 6, 6) * 2**13
    result = op_case(lambda x: conv(rng, x / 2**15), [x]).export(fp16=True)
    assert result.onnx_ops["Mul"] + result.onnx_ops["Div"] == 1


AXES = st.tuples(st.integers(1, 4), st.integers(1, 2), st.integers(0, 6))


@settings(max_examples=20)
@given(
    st.lists(st.tuples(AXES, AXES), min_size=2, max_size=3),
    st.sampled_from([1, 2, 4]),
    st.booleans(),
)
def test_any_branches_of_one_size(op_case, rng, windows, groups, has_identity):
    def graph(x):
        total = x * 0.5 if has_identity else 0
        for window in windows:
            kernel, dilation, _ = zip(*window, strict=True)
            padding = []
            for taps, gap, before in window:
                padding += [first := before % (whole := (taps - 1) * gap + 1), whole - 1 - first]
            total += conv(rng, x, kernel, groups=groups, padding=padding, dilation=list(dilation))
        return total

    small, large = normal(rng, 1, 4, 5, 6), normal(rng, 2, 4, 9, 7)
    op_case(graph, [small], dynamic="NHW").export().assert_matches_paddle([small], [large])


SHAPES = st.sampled_from([(), (1,), (3,), (3, 1), (3, 1, 1), (1, 3, 1, 1), (3, 1, 1, 1), (3, 3, 3)])
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, lambda x, y: y - x]
STEPS = st.tuples(st.sampled_from(ARITHMETIC), SHAPES)
LAYERS = [
    lambda r, x: conv(r, x, (1, 1), (3, 3)),
    lambda r, x: conv(r, x, channels=(3, 3), groups=3, padding=1),
    lambda r, x: conv(r, x, (1, 1), (3, 3), data_format="NHWC") + x,
    lambda r, x: F.conv2d_transpose(x, constant(r, 3, 3, 3, 3) / 9, padding=1),
    lambda r, x: x @ constant(r, 3, 3),
]


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.lists(STEPS, max_size=3), st.sampled_from(LAYERS)), min_size=2, max_size=3
    )
)
def test_any_arithmetic_between_layers(op_case, rng, stages):
    """All axes are of one size, so a constant fits any of them."""

    def graph(x):
        for steps, layer in stages:
            for function, shape in steps:
                x = function(x, constant(rng, *shape))
            x = layer(rng, x)
        return x

    x = normal(rng, 3, 3, 3, 3)
    op_case(graph, [x]).export().assert_matches_paddle([x], tolerance=1e-3)
