"""The rewrites for onnxruntime's CPU kernels keep Paddle's results, and leave near misses alone."""

import numpy as np
import onnx
import onnxruntime
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import p2o_ext
from onnxbase import normal, uniform
from p2o_ext import pipeline
from p2o_ext.paddle_passes.tuned import tune_for_cpu


def weight(rng, *shape):
    return paddle.assign(normal(rng, *shape) / np.float32(np.sqrt(np.prod(shape[1:]))))


def conv(rng, x, outputs=16, kernel=(1, 1), groups=1, bias=True, **options):
    filter_ = weight(rng, outputs, x.shape[1] // groups, *kernel)
    return F.conv2d(x, filter_, weight(rng, outputs) if bias else None, groups=groups, **options)


def conv3(rng, x, outputs=16, **options):
    return conv(rng, x, outputs, (3, 3), **{"padding": 1} | options)


def deconv(rng, x, outputs, kernel=2, stride=2, **options):
    filter_ = weight(rng, x.shape[1], outputs, kernel, kernel)
    return F.conv2d_transpose(x, filter_, weight(rng, outputs), stride=stride, **options)


def up(x, factor=2, **options):
    return F.interpolate(x, scale_factor=factor, **options)


def wide(rng, x, channels=64):
    return F.relu(conv(rng, x, channels))


def and_itself(function, x):
    return function(x), x


def pyramid(rng, x, kernel=(3, 3), **options):
    fine = F.relu(deconv(rng, x, 3, 4, 4))
    maps = [up(wide(rng, x, 40), 4), fine, up(F.relu(deconv(rng, x, 24)))]
    return conv(rng, paddle.concat(maps, 1), 5, kernel, **options)


def head(rng, x, outputs=1, **options):
    return deconv(rng, F.relu(deconv(rng, x, 16, **options)), outputs)


def shifted(rng, x, change):
    return conv3(rng, change(F.hardswish(conv(rng, x))), groups=16)


def gated(x, term):
    return term + x * F.sigmoid(x.mean([2, 3], keepdim=True))


def points(rng, x, small_shape):
    offsets = x.mean([2, 3]).reshape([-1, 16, 1, 1, 1]) * weight(rng, 1, 1, 4, 4, 2)
    return offsets + F.relu(x[:, :1, 0, 0].reshape([-1, 1, 1, 1, 1]) + weight(rng, *small_shape))


def pasted(masks, xs, ys, axes=(1, 2), **options):
    shape = [paddle.shape(xs)[0], paddle.shape(ys)[1], paddle.shape(xs)[1]]
    planes = [line.unsqueeze(axis).expand(shape) for line, axis in zip((xs, ys), axes, strict=True)]
    return F.grid_sample(masks, paddle.stack(planes, 3), **{"align_corners": False} | options)


def square_paste(x, **options):
    return pasted(x[:, :, :4, :4].reshape([-1, 16, 4, 4]), x[:, 0, 0], x[:, 1, 0], **options)


#: A graph of x, which has 16 channels -> some counts of the nodes that it leaves.
REWRITES = {
    "merged": (lambda r, x: conv(r, conv3(r, x, stride=2), 8), {"Conv": 1}),
    "merged_one_bias": (lambda r, x: conv(r, conv(r, x), 8, bias=False), {"Conv": 1}),
    "upsampled": (lambda r, x: conv3(r, up(wide(r, x))), {"ConvTranspose": 1, "Resize": 0}),
    "pyramid": (lambda r, x: pyramid(r, x, padding=1), {"ConvTranspose": 3, "Resize": 1}),
    "pointwise_pyramid": (lambda r, x: pyramid(r, x, (1, 1)), {"Conv": 3, "Resize": 2}),
    "head": (head, {"Conv": 2, "DepthToSpace": 1, "ConvTranspose": 0}),
    "shift": (lambda r, x: shifted(r, x, lambda y: y * 2 + 1), {"BatchNormalization": 1, "Add": 0}),
    "affine_before_pool": (
        lambda r, x: F.max_pool2d(2 - F.relu(conv(r, x)) * weight(r, 16, 1, 1), 2),
        {"BatchNormalization": 1, "Mul": 0, "Sub": 0},
    ),
    "pairs": (lambda r, x: points(r, x, (1, 1, 4, 1, 2)), {"Tile": 1}),
    "paste": (lambda r, x: square_paste(x), {"MatMul": 2, "GridSample": 0}),
}
NEAR_MISSES = {
    "bottleneck": lambda r, x: conv(r, conv(r, x, 4)),
    "second_pads": lambda r, x: conv(r, conv(r, x), padding=1),
    "second_strides": lambda r, x: conv(r, conv(r, x), stride=2),
    "grouped": lambda r, x: conv(r, conv(r, x, groups=2)),
    "first_is_read": lambda r, x: and_itself(lambda y: conv(r, y), conv(r, x)),
    "narrow": lambda r, x: conv3(r, up(x)),
    "bilinear": lambda r, x: conv3(r, up(wide(r, x), mode="bilinear")),
    "odd_factor": lambda r, x: conv3(r, up(wide(r, x), 3)),
    "one_axis": lambda r, x: conv3(r, up(wide(r, x), [2, 1])),
    "dilated": lambda r, x: conv3(r, up(wide(r, x)), dilation=2),
    "strided": lambda r, x: conv3(r, up(wide(r, x)), stride=2),
    "overpadded": lambda r, x: conv3(r, up(wide(r, x)), padding=3),
    "upsampled_is_read": lambda r, x: and_itself(lambda y: conv3(r, y), up(wide(r, x))),
    "joined_along_rows": lambda r, x: conv3(r, paddle.concat([up(wide(r, x)) for _ in "ab"], 2)),
    "widening": lambda r, x: conv(r, up(x), 32),
    "overlapping_head": lambda r, x: head(r, x, kernel=3),
    "cropped_head": lambda r, x: head(r, x, padding=1),
    "extended_head": lambda r, x: head(r, x, output_padding=1),
    "wide_head": lambda r, x: head(r, x, 8),
    "shift_by_image": lambda r, x: shifted(r, x, lambda y: y[:1] + weight(r, 2, 1, 1, 1)),
    "other_term": lambda r, x: gated(x, F.relu(x)),
    "long_runs": lambda r, x: points(r, x, (1, 1, 1, 4, 2)),
    "paste_corners": lambda r, x: square_paste(x, align_corners=True),
    "paste_border": lambda r, x: square_paste(x, padding_mode="border"),
    "paste_of_unknown_sides": lambda r, x: pasted(x, x[:, 0, 0], x[:, 1, 0]),
    "paste_crossed": lambda r, x: square_paste(x, axes=(2, 1)),
}


@pytest.fixture
def two_sizes(rng):
    return [normal(rng, 2, 16, 6, 6)], [normal(rng, 1, 16, 5, 9)]


def case_of(op_case, rng, graph, two_sizes):
    return op_case(lambda x: graph(rng, x), two_sizes[0], dynamic="NHW")


def untuned(case, monkeypatch, **options):
    others = tuple(each for each in pipeline.PADDLE_PASSES if each is not tune_for_cpu)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "PADDLE_PASSES", others)
        return case.export(**options)


def wiring(exported):
    return [(node.op_type, *node.output) for node in exported.model.graph.node]


@pytest.mark.parametrize("name", REWRITES)
def test_rewrites(op_case, rng, two_sizes, name):
    graph, nodes = REWRITES[name]
    case = case_of(op_case, rng, graph, two_sizes)
    result = case.export()
    assert {op_type: result.onnx_ops[op_type] for op_type in nodes} == nodes
    result.assert_matches_paddle(*two_sizes)
    case.export(9).assert_matches_paddle(*two_sizes)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(op_case, rng, two_sizes, monkeypatch, name):
    case = case_of(op_case, rng, NEAR_MISSES[name], two_sizes)
    assert wiring(case.export()) == wiring(untuned(case, monkeypatch))


def every_layer(rng, x):
    y = shifted(rng, conv(rng, conv(rng, x)), lambda y: y + 1)
    return head(rng, F.relu(pyramid(rng, gated(y, y), padding=1)).tile([1, 4, 1, 1]))


@pytest.mark.parametrize(
    "options",
    [
        {"fuse": False},
        {"fp16": True},
        {"target": "tensorrt"},
        {"target": "mnn"},
        {"target": "opencv"},
    ],
    ids=str,
)
def test_other_precisions_and_targets_keep_the_layers(op_case, rng, monkeypatch, options):
    case = op_case(lambda x: every_layer(rng, x), [normal(rng, 1, 16, 3, 3)])
    options = {"opset": 13, **options}
    assert wiring(case.export(**options)) == wiring(untuned(case, monkeypatch, **options))


def test_an_op_with_a_users_rule_is_not_written(op_case, rng, two_sizes):
    case = case_of(op_case, rng, head, two_sizes)
    rule = p2o_ext.register_mapper("pixel_shuffle", replace=True)(lambda g, x, **_: x)
    try:
        case.export().assert_matches_paddle(*two_sizes)
    finally:
        rule.remove()


def test_a_value_with_a_paddle_results_name_holds_that_result(op_case, rng):
    x = normal(rng, 1, 16, 3, 4)
    case = op_case(lambda x: every_layer(rng, x), [x])
    tuned, plain = case.export(), case.export(fuse=False)
    assert {entry.op for entry in tuned.result.ops} == {entry.op for entry in plain.result.ops}
    ours, theirs = ({node.output[0] for node in each.model.graph.node} for each in (tuned, plain))
    names = sorted(name for name in ours & theirs if "/" not in name)
    assert len(names) > 10

    def values(model):
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        return onnxruntime.InferenceSession(model.SerializeToString()).run(names, {"x0": x})

    for name, got, expected in zip(names, values(tuned.model), values(plain.model), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4, err_msg=name, strict=True)


def test_a_gated_sum_goes_over_the_map_once(op_case, rng, two_sizes):
    result = case_of(op_case, rng, lambda _, x: gated(x, x), two_sizes).export()
    result.assert_matches_paddle(*two_sizes)
    assert [op_type for op_type, _ in wiring(result)][-3:] == ["Sigmoid", "Add", "Mul"]


def test_a_pointwise_convolution_comes_before_the_upsampling(op_case, rng, two_sizes):
    result = case_of(op_case, rng, lambda r, x: conv(r, up(x), 8), two_sizes).export()
    result.assert_matches_paddle(*two_sizes)
    assert [op_type for op_type, _ in wiring(result)] == ["Conv", "Resize"]


def test_softmax_shows_that_it_keeps_unknown_sizes(op_case, rng, two_sizes):
    result = case_of(op_case, rng, lambda _, x: F.softmax(conv3(rng, x)) * 2, two_sizes).export()
    result.assert_matches_paddle(*two_sizes)
    graph = result.model.graph
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}
    [softmax] = (node for node in graph.node if node.op_type == "Softmax")
    before, after = shapes[softmax.input[0]], shapes[softmax.output[0]]
    assert before == after
    assert len({size.dim_param or size.dim_value for size in after} - {0}) == 4


SIDES = st.integers(1, 5)
WINDOWS = st.tuples(st.integers(3, 5), st.integers(0, 2), st.integers(0, 2))


@settings(max_examples=12)
@given(WINDOWS, WINDOWS, st.tuples(SIDES, SIDES))
def test_any_window_on_a_pyramid(op_case, rng, rows, columns, sides):
    kernel, padding = (rows[0], columns[0]), [*rows[1:], *columns[1:]]
    x = normal(rng, 2, 16, 3, 2)
    case = op_case(lambda x: pyramid(rng, x, kernel, padding=padding), [x], dynamic="NHW")
    result = case.export()
    assert result.onnx_ops["ConvTranspose"] == 3
    fitting = [max(side, -(-taps // 4)) for side, taps in zip(sides, kernel, strict=True)]
    result.assert_matches_paddle([x], [normal(rng, 1, 16, *fitting)])


@pytest.mark.parametrize("inner", [2, 3])
def test_a_head_of_several_channels_and_other_strides(op_case, rng, inner):
    def graph(x):
        return deconv(rng, F.leaky_relu(deconv(rng, x, 2, 3, 3), 0.3), 2, inner, inner)

    x = normal(rng, 2, 170, 1, 3)
    result = op_case(graph, [x]).export()
    result.assert_matches_paddle([x])
    assert result.onnx_ops["DepthToSpace"] == 1


@settings(max_examples=10)
@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), st.sampled_from([1.5, 1e6]), st.booleans())
def test_any_masks_are_pasted(op_case, rng, sides, points, reach, is_known):
    def feed(count, height, width):
        lines = (uniform(rng, -reach, reach, count, size) for size in (width, height))
        return [normal(rng, count, 1, *sides), *lines]

    unknown = {0: "N" if is_known else "NHW", 1: "all", 2: "all"}
    result = op_case(pasted, feed(2, 3, 4), dynamic=unknown).export()
    assert result.onnx_ops["MatMul"] == 2
    result.assert_matches_paddle(feed(2, 3, 4), feed(3, *points))
    assert result.run(feed(0, *points))[0].shape == (0, 1, *points)


def pixel_attention(x, shared=False, axis=-1, transposed=True):
    """Two heads, or a key and a value that both share."""
    tokens = x.flatten(2).transpose([0, 2, 1]).reshape([0, 0, 2, 8]).transpose([0, 2, 1, 3])
    key, value = (F.tanh(tokens[:, :1]),) * 2 if shared else (F.tanh(tokens), F.relu(tokens))
    key = key if transposed else key.transpose([0, 1, 3, 2])
    return F.softmax(paddle.matmul(tokens * 0.5, key, transpose_y=transposed) / 3, axis) @ value


@pytest.mark.parametrize(
    ("options", "target", "dynamic", "softmaxes"),
    [
        ({}, "onnxruntime", "NHW", 2),
        ({"transposed": False}, "onnxruntime", "NHW", 2),
        ({}, None, "NHW", 1),
        ({}, "onnxruntime", "N", 1),
        ({"shared": True}, "onnxruntime", "NHW", 1),
        ({"axis": 2}, "onnxruntime", "NHW", 1),
    ],
    ids=str,
)
def test_attention_by_head(op_case, two_sizes, options, target, dynamic, softmaxes):
    case = op_case(lambda x: pixel_attention(x, **options), two_sizes[0], dynamic=dynamic)
    result = case.export(target=target)
    assert result.onnx_ops["Softmax"] == softmaxes
    result.assert_matches_paddle(*two_sizes[: len(dynamic)])
