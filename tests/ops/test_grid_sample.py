import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import paddle.nn.functional as F
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxbase import ALL_OPSETS, Case, normal, uniform

MODES, PADDINGS = ["bilinear", "nearest"], ["zeros", "border", "reflection"]
#: Channels from which a pixel is blended by MatMul.
WIDE = 48
ALL_BUT_CHANNELS = {0: [0, 2, 3], 1: [0, 1, 2]}
ALL_BUT_CHANNELS_5D = {0: [0, 2, 3, 4], 1: [0, 1, 2, 3]}


def sampler(mode="bilinear", padding="zeros", align=False):
    return partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=align)


def random_feed(rng, shape, points, dtype="float32"):
    grid = uniform(rng, -1, 1, shape[0], *points, len(points), dtype=dtype)
    grid.flat[::3] *= 6  # Far enough to be reflected more than once.
    return [normal(rng, *shape, dtype=dtype), grid]


def on_halves(rng, sizes, points, align):
    """Points on and midway between pixels. Spans that are powers of two keep them exact."""
    shape = 2, 3, *(size + align for size in sizes)
    x, grid = random_feed(rng, shape, points)
    return [x, np.round(grid * sizes[::-1]).astype("float32") / np.float32(sizes[::-1])]


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
def test_modes_paddings_and_alignments(op_case, rng, mode, padding, align, axes):
    feeds = [
        on_halves(rng, (2, 4, 8)[-axes:], (2, 9, 11)[-axes:], align),
        random_feed(rng, (1, 3, *(3, 7, 5)[-axes:]), (3, 4, 6)[-axes:]),
        random_feed(rng, (3, 3, *(2, 1, 1)[-axes:]), (2, 1, 3)[-axes:]),
    ]
    dynamic = ALL_BUT_CHANNELS if axes == 2 else ALL_BUT_CHANNELS_5D
    case = op_case(sampler(mode, padding, align), feeds[0], dynamic=dynamic)
    breaks_ties_as_paddle = (mode, padding, align) != ("nearest", "reflection", False)
    for exported in case.at_opsets([7, 16, 20]):
        exported.assert_matches_paddle(*feeds)
        is_native = breaks_ties_as_paddle and exported.opset >= (16 if axes == 2 else 20)
        assert ("GridSample" in exported.onnx_ops) == is_native


@pytest.mark.parametrize("channels", [3, WIDE])
def test_each_opset_takes_its_design(op_case, rng, channels):
    feed = random_feed(rng, (2, channels, 5, 6), (4, 7))
    for exported in op_case(sampler(), feed).at_opsets(ALL_OPSETS):
        exported.assert_matches_paddle(feed)
        _, rung = exported.converted_by("grid_sample")
        assert rung == max(n for n in (7, 16, 20) if n <= exported.opset)
        assert ("MatMul" in exported.onnx_ops) == (rung == 7 and channels == WIDE)


@pytest.mark.parametrize("options", [{"without": ["GridSample"]}, {"target": "onnxruntime-1.24"}])
def test_decomposed_where_the_native_op_is_missing_or_slow(op_case, rng, options):
    feed = random_feed(rng, (2, 3, 5, 6), (4, 7))
    exported = op_case(sampler(), feed).export(20, **options)
    exported.assert_matches_paddle(feed)
    assert "GridSample" not in exported.onnx_ops


@pytest.mark.parametrize("channels", [3, WIDE])
@pytest.mark.parametrize("dynamic", [(), ALL_BUT_CHANNELS, {0: "all", 1: [0, 1, 2]}])
def test_many_points_in_several_tiles(op_case, rng, channels, dynamic):
    feeds = [random_feed(rng, (2, channels, 9, 8), (131, 97))]
    feeds += [random_feed(rng, (1, channels, 2, 3), (1, 1))] if dynamic else []
    op_case(sampler(), feeds[0], dynamic=dynamic).assert_matches_paddle(*feeds, opsets=[7, 11, 13])


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("mode", MODES)
def test_far_points(op_case, rng, mode, padding):
    x, grid = random_feed(rng, (1, 2, 4, 5), (3, 8))
    grid.flat[::5] = np.resize([1e8, -1e8, 3e9, -3e9, 1e20, -1e20], grid.flat[::5].size)
    case = op_case(sampler(mode, padding), [x, grid])
    case.assert_matches_paddle([x, grid], opsets=[7, 11, 16])


def test_decomposition_gives_nan_for_a_point_that_is_not_finite(op_case, rng):
    x, grid = random_feed(rng, (1, 2, 4, 5), (3, 8))
    grid[0, 0, :3, 0] = np.nan, np.inf, -np.inf
    case = op_case(sampler(), [x, grid])
    assert np.isnan(case.run_paddle([x, grid])).sum() == 6
    case.assert_matches_paddle([x, grid], opsets=[7, 11])


@pytest.mark.parametrize("mode", MODES)
def test_float64_is_native_from_opset_20(op_case, rng, mode):
    feed = random_feed(rng, (2, 3, 5, 6), (4, 7), "float64")
    for exported in op_case(sampler(mode, "reflection", True), feed).at_opsets([7, 11, 19, 20]):
        exported.assert_matches_paddle(feed)
        assert ("GridSample" in exported.onnx_ops) == (exported.opset == 20)


@pytest.mark.parametrize("channels", [3, WIDE])
@pytest.mark.parametrize("dynamic", [(), [0], ALL_BUT_CHANNELS])
def test_empty_batch(op_case, rng, channels, dynamic):
    feed = random_feed(rng, (0, channels, 5, 6), (4, 7))
    op_case(sampler(), feed, dynamic=dynamic).assert_matches_paddle(feed, opsets=[7, 11, 13, 16])


def test_legacy_format(op_case, rng):
    def graph(x, grid):  # Paddle 3.3's grid_sample does not build legacy programs.
        out = x.block.create_var(dtype=x.dtype)
        attributes = {"mode": "nearest", "padding_mode": "border", "align_corners": True}
        inputs, outputs = {"X": x, "Grid": grid}, {"Output": out}
        x.block.append_op(type="grid_sampler", inputs=inputs, outputs=outputs, attrs=attributes)
        return out

    feed = random_feed(rng, (2, 3, 5, 6), (4, 7))
    op_case(graph, feed, legacy=True).assert_matches_paddle(feed, opsets=[7, 16])


@given(
    graph=st.builds(sampler, st.sampled_from(MODES), st.sampled_from(PADDINGS), st.booleans()),
    opset=st.sampled_from(ALL_OPSETS),
    images=st.integers(1, 3),
    channels=st.sampled_from([1, 3, WIDE]),
    axes=st.lists(st.tuples(st.integers(1, 7), st.integers(1, 5)), min_size=2, max_size=3),
    dtype=st.sampled_from(["float32", "float32", "float64"]),
    is_dynamic=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_any_attributes_at_any_opset(graph, opset, images, channels, axes, dtype, is_dynamic, seed):
    rng = np.random.default_rng(seed)
    sizes, points = np.transpose(axes)
    feeds = [
        random_feed(rng, (images + more, channels, *(sizes + more)), points + more, dtype)
        for more in range(1 + is_dynamic)
    ]
    unknown = ALL_BUT_CHANNELS if len(axes) == 2 else ALL_BUT_CHANNELS_5D
    with tempfile.TemporaryDirectory() as folder:
        case = Case(Path(folder), graph, feeds[0], dynamic=unknown if is_dynamic else ())
        case.assert_matches_paddle(*feeds, opsets=[opset])
