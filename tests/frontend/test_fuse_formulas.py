"""Formulas that are written by hand become one op, and near misses stay as they are."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import deformable_attention
import p2o_ext
from onnxbase import normal
from p2o_ext.paddle_passes.fusion.matching import Number, Tensor

GAIN = math.sqrt(2 / math.pi)


def layer_norm(x, axis=-1, other_axis=-1, power=2):
    centred = x - x.mean(axis, keepdim=True)
    return centred / paddle.sqrt((centred**power).mean(other_axis, keepdim=True) + 1e-6)


def layer_norm_afresh(x, w):
    mean = x.mean([1, 2], keepdim=True)
    spread = paddle.square(x - mean).mean([-1, -2], keepdim=True)
    return paddle.rsqrt(spread + 1e-5) * (x - mean)


def by_variance(x, axis=-1, unbiased=False):
    return (x - x.mean(-1, keepdim=True)) / (x.var(axis, unbiased, True) + 1e-5).sqrt()


def gate_read_twice(x, w):
    gate = F.relu6(x + 3)
    return x * gate / 6, gate


#: A graph of x, which is [2, 6, 6], and a weight [6] -> its one node at opset 20.
FORMULAS = {
    "relu6": (lambda x, w: x * F.relu6(x + 3) / 6, "HardSwish"),
    "relu6_regrouped": (lambda x, w: (F.relu6(3 + x) * (1 / 6)) * x, "HardSwish"),
    "clip": (lambda x, w: paddle.clip(x + 3, 0, 6) * x / 6, "HardSwish"),
    "unit_clip": (lambda x, w: x * paddle.clip(x / 6 + 0.5, 0, 1), "HardSwish"),
    "hardsigmoid": (lambda x, w: x * F.hardsigmoid(x), "HardSwish"),
    "erf": (lambda x, w: x * 0.5 * (1 + paddle.erf(x / math.sqrt(2))), "Gelu"),
    "tanh": (lambda x, w: 0.5 * x * (1 + paddle.tanh(GAIN * (x + 0.044715 * x**3))), "Gelu"),
    "tanh_by_products": (
        lambda x, w: 0.5 * x * (1 + paddle.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))),
        "Gelu",
    ),
    "layer_norm": (lambda x, w: w * layer_norm(x) + w * 2, "LayerNormalization"),
    "by_variance": (lambda x, w: by_variance(x) * w, "LayerNormalization"),
    "layer_norm_afresh": (layer_norm_afresh, "LayerNormalization"),
}
NEAR_MISSES = {
    "other_offset": lambda x, w: x * F.relu6(x + 3.001) / 6,
    "other_slope": lambda x, w: x * F.hardsigmoid(x, 0.2),
    "other_gate": lambda x, w: x * F.relu6(x.flip(0) + 3) / 6,
    "other_bound": lambda x, w: x * paddle.clip(x + 3, 0, 5) / 6,
    "divided_by_gate": lambda x, w: [y / F.relu6(y + 3) / 6 for y in [x.abs()]],
    "adds_an_axis": lambda x, w: x * F.relu6(x + paddle.full([1] * 4, 3.0)) / 6,
    "gate_read_twice": gate_read_twice,
    "erf_unscaled": lambda x, w: x * 0.5 * (1 + paddle.erf(x)),
    "erf_subtracted": lambda x, w: x * 0.5 * (1 - paddle.erf(x / math.sqrt(2))),
    "tanh_of_square": lambda x, w: 0.5 * x * (1 + paddle.tanh(GAIN * (x + 0.044715 * x**2))),
    "middle_axis": lambda x, w: layer_norm(x, 1, 1),
    "two_axes": lambda x, w: layer_norm(x, 1, -1),
    "unbiased": lambda x, w: by_variance(x, unbiased=True),
    "variance_of_columns": lambda x, w: by_variance(x, 1),
    "fourth_power": lambda x, w: layer_norm(x, power=4),
    "epsilon_outside": lambda x, w: x / (paddle.sqrt((x * x).mean(-1, keepdim=True)) + 0.1),
    "axis_dropped": lambda x, w: x[0] * paddle.rsqrt((x[0] ** 2).mean(-1) + 1e-6),
    "rms_of_middle_axis": lambda x, w: x * paddle.rsqrt((x**2).mean(1, keepdim=True) + 1e-6),
}


def saved(op_case, rng, graph):
    x = 2 * normal(rng, 2, 6, 6)
    return op_case(graph, [x], weights={"w": normal(rng, 6)}, dynamic=[0]), x


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(op_case, rng, name):
    graph, op_type = FORMULAS[name]
    case, x = saved(op_case, rng, graph)
    for exported in case.at_opsets([9, 20]):
        exported.assert_matches_paddle([x], [x[:1]], tolerance=1e-5)
    assert exported.onnx_ops == {op_type: 1}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(op_case, rng, name):
    case, x = saved(op_case, rng, NEAR_MISSES[name])
    exported = case.export(20)
    exported.assert_matches_paddle([x])
    assert exported.onnx_ops == case.export(20, fuse=False).onnx_ops


@pytest.mark.parametrize("name", ["layer_norm", "by_variance"])
def test_formulas_of_fixed_sizes(op_case, rng, name):
    case, x = saved(op_case, rng, FORMULAS[name][0])
    exported = case.export(17, input_shapes={"x0": x.shape})
    exported.assert_matches_paddle([x], tolerance=1e-5)
    assert exported.onnx_ops == {"LayerNormalization": 1}


@pytest.mark.parametrize(("name", "op"), [("erf", "gelu"), ("layer_norm", "layer_norm")])
def test_no_formula_becomes_an_op_that_has_a_users_rule(op_case, rng, name, op):
    case, x = saved(op_case, rng, FORMULAS[name][0])
    rule = p2o_ext.register_mapper(op, replace=True)(lambda g, x, *_, **__: x)
    try:
        exported = case.export(20)
    finally:
        rule.remove()
    exported.assert_matches_paddle([x], tolerance=1e-5)
    assert FORMULAS[name][1] not in exported.onnx_ops


def test_the_algebra_of_patterns_keeps_constants():
    x, y = Tensor("x"), Tensor("y")
    assert x / (2 * y) == 0.5 * x / y != x / y
    assert (x + 1) + 2 == x + 3 != x + 1
    for lossy in (lambda: x + 1 + Number("n"), lambda: 2 * x * Number("n")):
        with pytest.raises(TypeError, match="only constant"):
            lossy()


def test_a_scale_along_another_axis_stays_outside(op_case, rng):
    case, x = saved(op_case, rng, lambda x, w: layer_norm(x) * w.reshape([6, 1]))
    exported = case.export(17)
    exported.assert_matches_paddle([x])
    assert exported.onnx_ops == {"LayerNormalization": 1, "Mul": 1}


def test_rms_norm_is_spelled_as_runtimes_fuse_it(op_case, rng):
    case, x = saved(op_case, rng, lambda x, w: w * x * paddle.rsqrt((x * x).mean(-1, True) + 1e-6))
    exported = case.export(17)
    exported.assert_matches_paddle([x])
    nodes = [node.op_type for node in exported.model.graph.node]
    assert nodes == ["Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul"]


def test_a_formula_in_a_loop(op_case, rng):
    def graph(x, w):
        def step(i, y):
            return i + 1, y * F.relu6(y + 3) / 6 + w

        return paddle.static.nn.while_loop(lambda i, y: i < 3, step, [paddle.zeros([1]), x])[1]

    case, x = saved(op_case, rng, graph)
    exported = case.export(14)
    exported.assert_matches_paddle([x])
    assert (exported.onnx_ops["HardSwish"], exported.onnx_ops["Clip"]) == (1, 0)


LEVELS = [(4, 4), (2, 8), (3, 1)]


def attention(value, locations, weights, levels=LEVELS, twist="", **sampling):
    """With the levels' maps made one by one, as detectors do. A twist makes it something else."""
    images, queries = paddle.shape(value)[0], paddle.shape(locations)[1]
    (heads, width), (count, points) = value.shape[2:], weights.shape[3:]
    if twist == "sliced":
        ends = np.cumsum([h * w for h, w in levels]).tolist()
        parts = [value[:, start:end] for start, end in zip([0, *ends], ends, strict=False)]
    else:
        parts = value.split([h * w for h, w in levels], 1)
    grids = locations if twist == "own_grids" else 2 * locations - 1
    samples = []
    for level, size in enumerate(levels):
        swapped = [1, 0, 2][level]
        part = parts[swapped if twist == "maps_swapped" else level]
        if twist == "heads_inside":
            part = part.transpose([0, 1, 3, 2])
        maps = part.flatten(2).transpose([0, 2, 1]).reshape([-1, width, *size])
        if twist == "maps_transposed":
            maps = maps.transpose([0, 1, 3, 2])
        grid = grids[:, :, :, swapped if twist == "grids_swapped" else level]
        order = [2, 0, 1, 3, 4] if twist == "heads_first" else [0, 2, 1, 3, 4]
        grid = grid.transpose(order).flatten(0, 1)
        samples.append(F.grid_sample(maps, grid, **{"align_corners": False, **sampling}))
    shares = weights.transpose([0, 2, 1, 3, 4]).reshape(
        [images * heads, 1, queries, count * points]
    )
    stacked = paddle.stack(samples, -1 if twist == "points_first" else -2).flatten(-2)
    sums = (stacked * shares).sum(1 if twist == "over_width" else -1)
    if twist == "heads_last":
        sums = sums.reshape([images, heads, width, queries]).transpose([0, 2, 1, 3])
    if twist == "over_width":
        return sums.transpose([0, 2, 1])
    out = sums.reshape([images, heads * width, queries]).transpose([0, 2, 1])
    return (out, samples[0]) if twist == "sample_read" else out


def operands(rng, levels=LEVELS, **sizes):
    """As many heads, images, queries, levels and points, so that no mix-up shows in a shape."""
    sizes = dict.fromkeys(("images", "queries", "heads", "width", "points"), 3) | sizes
    return deformable_attention.random_operands(rng, levels, **sizes)


@pytest.mark.parametrize("twist", ["", "sliced", "own_grids", "points_first"])
def test_deformable_attention(op_case, rng, twist):
    feed = operands(rng)
    case = op_case(lambda *given: attention(*given, twist=twist), feed)
    for exported in case.at_opsets([7, 16]):
        exported.assert_matches_paddle(feed)
    assert "GridSample" not in exported.onnx_ops
    assert exported.converted_by("grid_sample") == ("table", 7)


@pytest.mark.parametrize("one", ["images", "queries", "heads", "width", "points", "level"])
def test_deformable_attention_with_an_axis_of_one(op_case, rng, one):
    levels = LEVELS[:1] if one == "level" else LEVELS
    feed = operands(rng, levels, **{} if one == "level" else {one: 1})
    exported = op_case(lambda *given: attention(*given, levels), feed).export(16)
    exported.assert_matches_paddle(feed)
    assert "GridSample" not in exported.onnx_ops


def test_deformable_attention_of_unknown_sizes(op_case, rng):
    small, large = operands(rng), operands(rng, images=2, queries=7)
    case = op_case(attention, small, dynamic={0: [0], 1: [0, 1], 2: [0, 1]})
    exported = case.export(16)
    exported.assert_matches_paddle(small, large)
    assert "GridSample" not in exported.onnx_ops


@pytest.mark.parametrize(
    "change",
    [
        *({"twist": twist} for twist in ("maps_swapped", "grids_swapped", "maps_transposed")),
        *({"twist": twist} for twist in ("heads_inside", "heads_first", "heads_last")),
        *({"twist": twist} for twist in ("over_width", "sample_read")),
        {"align_corners": True},
        {"padding_mode": "border"},
        {"mode": "nearest"},
    ],
    ids=str,
)
def test_near_misses_of_deformable_attention(op_case, rng, change):
    feed = operands(rng)
    exported = op_case(lambda *given: attention(*given, **change), feed).export(16)
    exported.assert_matches_paddle(feed)
    assert exported.onnx_ops["GridSample"] == len(LEVELS)


def test_a_gpu_keeps_grid_sample(op_case, rng):
    exported = op_case(attention, operands(rng)).export(16, target="tensorrt")
    assert exported.onnx_ops["GridSample"] == len(LEVELS)
