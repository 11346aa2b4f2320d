import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import p2o_ext
from deformable_attention import call_custom_op, level_arrays, marked, random_operands
from onnxbase import ALL_OPSETS, DATA, assert_matches_saved_results, normal, uniform

LEVELS = [(6, 8), (3, 4), (1, 2), (1, 1)]
AREA = sum(h * w for h, w in LEVELS)


@pytest.fixture
def custom_op_case(op_case):
    """Paddle runs the formula that it has loaded, and the export reads the custom op."""

    def make(*args, **kwargs):
        case = op_case(*args, **kwargs)
        call_custom_op(case.folder)
        return case

    return make


def attention(value, locations, weights, *fed_levels):
    return marked(value, LEVELS, locations, weights, fed_levels)


@pytest.mark.parametrize("width", [8, 30, 32, 64, 71, 128, 1024, 1025, 2048, 3096])
def test_head_widths(custom_op_case, rng, width):
    feed = random_operands(rng, LEVELS, images=2, width=width)
    custom_op_case(attention, feed).assert_matches_paddle(feed, opsets=[7, 16])


@pytest.mark.parametrize("queries", [5, AREA])  # As in a decoder, and as in an encoder.
def test_every_opset(custom_op_case, rng, queries):
    feed = random_operands(rng, LEVELS, queries=queries)
    for exported in custom_op_case(attention, feed).at_opsets(ALL_OPSETS):
        exported.assert_matches_paddle(feed)
        assert exported.converted_by("ms_deformable_attn") == ("table", 7)
        assert "GridSample" not in exported.onnx_ops


@pytest.mark.parametrize("dynamic", [[0], [0, 1]])
@pytest.mark.parametrize("levels_are_fed", [False, True])
def test_unknown_sizes(custom_op_case, rng, levels_are_fed, dynamic):
    levels = list(level_arrays(LEVELS)) if levels_are_fed else []
    feeds = [
        random_operands(rng, LEVELS, images, queries) + levels
        for images, queries in [(1, 5), (3, 70 if 1 in dynamic else 5)]
    ]
    case = custom_op_case(attention, feeds[0], dynamic={0: [0], 1: dynamic, 2: dynamic})
    case.assert_matches_paddle(*feeds, opsets=[7, 11, 19])


@pytest.mark.parametrize("name", ["pir", "legacy"])
@pytest.mark.parametrize("opset", [7, 11, 19])
def test_levels_that_change_between_runs(tmp_path, name, opset):
    """These models were saved with the op's library loaded."""
    folder = DATA / f"ms_deformable_attn.dynamic.{name}"
    exported = p2o_ext.export(folder, opset, save_file=tmp_path / "model.onnx")
    assert_matches_saved_results(exported.path, folder)


def test_locations_on_borders_and_far_outside(custom_op_case, rng):
    value, locations, weights = random_operands(rng, LEVELS, queries=12)
    locations = np.round(locations * 16) / 16
    locations.flat[::7] = np.resize([-1e8, 3e9, 2.0**32, -1e20, 5], locations.flat[::7].size)
    feed = [value, locations, weights]
    custom_op_case(attention, feed).assert_matches_paddle(feed, opsets=[7, 11])


def test_float64(custom_op_case, rng):
    feed = [x.astype("float64") for x in random_operands(rng, LEVELS)]
    custom_op_case(attention, feed).assert_matches_paddle(feed, opsets=[7, 16])


HIDDEN, HEADS, POINTS = 32, 4, 2
SAMPLES = HEADS * len(LEVELS) * POINTS
PROJECTIONS = dict.fromkeys(["q", "k", "v", "mix", "value", "out", "up", "down"], HIDDEN)
PROJECTIONS |= {"offsets": 2 * SAMPLES, "shares": SAMPLES}


def decoder_layer(target, position, references, memory, **weights):
    """Deformable DETR's: self-attention, deformable cross-attention and a feed-forward block."""

    def project(name, x, *split):
        y = paddle.matmul(x, weights[name])
        return y.reshape([0, 0, HEADS, *split]) if split else y

    def add_and_norm(x, y):
        return F.layer_norm(x + y, HIDDEN)

    q, k, v = (
        project(name, x, HIDDEN // HEADS).transpose([0, 2, 1, 3])
        for name, x in [("q", target + position), ("k", target + position), ("v", target)]
    )
    mixed = F.softmax(paddle.matmul(q, k, transpose_y=True) * (HIDDEN // HEADS) ** -0.5) @ v
    target = add_and_norm(target, project("mix", mixed.transpose([0, 2, 1, 3]).flatten(2)))

    query = target + position
    sizes = paddle.assign(np.float32(LEVELS)[:, None, ::-1].copy())
    offsets = project("offsets", query, len(LEVELS), POINTS, 2) / sizes
    shares = F.softmax(project("shares", query, len(LEVELS) * POINTS))
    sampled = attention(
        project("value", memory, HIDDEN // HEADS),
        references.reshape([0, 0, 1, 1, 1, 2]) + offsets,
        shares.reshape([0, 0, HEADS, len(LEVELS), POINTS]),
    )
    target = add_and_norm(target, project("out", sampled))
    return add_and_norm(target, project("down", F.relu(project("up", target))))


def test_decoder_layer(custom_op_case, rng):
    weights = {name: normal(rng, HIDDEN, n) / HIDDEN**0.5 for name, n in PROJECTIONS.items()}
    feeds = [
        [*normal(rng, 2, n, 10, HIDDEN), uniform(rng, 0, 1, n, 10, 2), normal(rng, n, AREA, HIDDEN)]
        for n in (1, 2)
    ]
    case = custom_op_case(decoder_layer, feeds[0], weights=weights, dynamic=[0])
    for exported in case.at_opsets([7, 11, 16, 19]):
        exported.assert_matches_paddle(*feeds)
        assert exported.converted_by("ms_deformable_attn") == ("table", 7)
        assert "grid_sample" not in {entry.op for entry in exported.result.ops}
