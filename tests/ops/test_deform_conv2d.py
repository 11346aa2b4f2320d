import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddle.nn.functional import conv2d
from paddle.vision.ops import deform_conv2d

import p2o_ext
from onnxbase import ALL_OPSETS, Case, assert_same, normal, uniform
from p2o_ext.targets.tunings import CPU

#: One opset for each way that the op is written: 7 lacks Where, 11 Split by run-time sizes.
RUNGS = (7, 11, 16, 19)
#: Channels per deformable group from which a pixel is blended by MatMul.
WIDE = 48


@dataclass
class Conv:
    channels: int = 4
    outputs: int = 4
    kernel: tuple = (3, 3)
    stride: tuple = (1, 1)
    padding: tuple = (1, 1)
    dilation: tuple = (1, 1)
    groups: int = 1
    deformable_groups: int = 1
    mask: bool = True
    bias: bool = False
    dtype: str = "float32"

    def feed(self, rng, images=1, height=6, width=7):
        axes = (height, width), self.kernel, self.stride, self.padding, self.dilation
        out = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in zip(*axes, strict=True)]
        slots = self.deformable_groups * self.kernel[0] * self.kernel[1]
        x = normal(rng, images, self.channels, height, width, dtype=self.dtype)
        offset = 2 * normal(rng, images, 2 * slots, *out, dtype=self.dtype)
        mask = uniform(rng, -0.5, 1.5, images, slots, *out, dtype=self.dtype)
        return [x, offset, mask] if self.mask else [x, offset]

    def weights(self, rng):
        shape = self.outputs, self.channels // self.groups, *self.kernel
        weight = normal(rng, *shape, dtype=self.dtype) / int(np.prod(shape[1:])) ** 0.5
        bias = normal(rng, self.outputs, dtype=self.dtype)
        return {"weight": weight, "bias": bias} if self.bias else {"weight": weight}

    def __call__(self, x, offset, mask=None, *, weight, bias=None):
        steps = map(list, (self.stride, self.padding, self.dilation))
        return deform_conv2d(
            x, offset, weight, bias, *steps, self.deformable_groups, self.groups, mask
        )


VARIANTS = {
    "v1": Conv(mask=False),
    "v1_wide_with_bias": Conv(WIDE, mask=False, bias=True),
    "bias": Conv(bias=True),
    "groups": Conv(6, 9, groups=3),
    "depthwise": Conv(groups=4),
    "wide_groups": Conv(2 * WIDE, groups=2),
    "deformable_groups": Conv(8, deformable_groups=4),
    "odd_deformable_groups": Conv(6, 6, deformable_groups=6),
    "wide_deformable_groups": Conv(2 * WIDE, deformable_groups=2),
    "groups_across_deformable_groups": Conv(12, 6, groups=2, deformable_groups=3),
    "between_narrow_and_wide": Conv(24),
    "pointwise": Conv(kernel=(1, 1), padding=(0, 0)),
    "uneven": Conv(kernel=(2, 3), stride=(2, 1), padding=(0, 3), dilation=(1, 2)),
    "uneven_wide": Conv(WIDE, kernel=(5, 1), stride=(1, 3), padding=(4, 0), dilation=(2, 1)),
}
NARROW_AND_WIDE = pytest.mark.parametrize("channels", [4, WIDE])


@pytest.mark.parametrize("name", VARIANTS)
def test_attributes(op_case, rng, name):
    conv = VARIANTS[name]
    feed = conv.feed(rng, 2)
    op_case(conv, feed, weights=conv.weights(rng)).assert_matches_paddle(feed, opsets=RUNGS)


@NARROW_AND_WIDE
def test_each_opset_takes_its_design(op_case, rng, channels):
    conv = Conv(channels)
    feed = conv.feed(rng)
    for exported in op_case(conv, feed, weights=conv.weights(rng)).at_opsets(ALL_OPSETS):
        exported.assert_matches_paddle(feed)
        ops, (_, rung) = exported.onnx_ops, exported.converted_by("deformable_conv")
        if exported.opset >= 19:
            assert (rung, ops) == (19, {"DeformConv": 1})
        elif exported.opset >= 16 and channels < WIDE:
            assert (rung, ops["GridSample"]) == (16, 1)
        else:
            assert rung == 7
            assert not ops.keys() & {"DeformConv", "GridSample", "GatherElements", "Loop"}
            assert ("ReduceSum" in ops) == (channels < WIDE)


@pytest.mark.parametrize(
    ("options", "rung"),
    [
        ({"without": ["DeformConv"]}, 16),
        ({"without": ["DeformConv", "GridSample"]}, 7),
        ({"target": "onnxruntime-1.24"}, 7),  # Its GridSample is slow.
    ],
)
def test_ops_that_are_ruled_out_lead_down_the_ladder(op_case, rng, options, rung):
    conv = Conv()
    feed = conv.feed(rng)
    exported = op_case(conv, feed, weights=conv.weights(rng)).export(21, **options)
    exported.assert_matches_paddle(feed)
    assert exported.converted_by("deformable_conv") == ("table", rung)


@pytest.mark.parametrize(
    "name",
    ["bias", "v1_wide_with_bias", "groups_across_deformable_groups", "odd_deformable_groups"],
)
def test_unknown_batch_height_and_width(op_case, rng, name):
    conv = VARIANTS[name]
    # From fewer pixels than there are tiles to several granules in each.
    feeds = [conv.feed(rng, *sizes) for sizes in [(1, 1, 1), (3, 5, 9), (2, 45, 47)]]
    case = op_case(conv, feeds[0], weights=conv.weights(rng), dynamic="NHW")
    case.assert_matches_paddle(*feeds, opsets=(7, 9, 11, 13, 16, 19))


@pytest.mark.parametrize("name", ["bias", "groups_across_deformable_groups"])
def test_unknown_channels(op_case, rng, name):
    conv = VARIANTS[name]
    feeds = conv.feed(rng), conv.feed(rng, 2, 3, 9)
    case = op_case(conv, feeds[0], weights=conv.weights(rng), dynamic="all")
    case.assert_matches_paddle(*feeds, opsets=RUNGS)


@NARROW_AND_WIDE
def test_known_sizes_that_need_several_tiles(op_case, rng, channels):
    conv = Conv(max(channels, 16))
    feed = conv.feed(rng, 2, 65, 67)
    for exported in op_case(conv, feed, weights=conv.weights(rng)).at_opsets([7, 13, 16]):
        exported.assert_matches_paddle(feed)
        assert exported.onnx_ops["MatMul"] > 2
        assert "Loop" not in exported.onnx_ops


@pytest.mark.parametrize("dynamic", ["", "NHW"])
def test_a_filter_that_outgrows_the_cache(op_case, rng, dynamic):
    conv = Conv(192, 160, deformable_groups=2)
    feeds = [conv.feed(rng, 2, 11, 9), conv.feed(rng, 1, 2, 3)][: 1 + bool(dynamic)]
    case = op_case(conv, feeds[0], weights=conv.weights(rng), dynamic=dynamic)
    for exported in case.at_opsets([7, 11, 13]):
        exported.assert_matches_paddle(*feeds)
        assert "Gemm" not in exported.onnx_ops


@pytest.mark.parametrize(
    ("conv", "opset"),
    [(Conv(WIDE), 11), (Conv(384, 320), 13), (Conv(32, 4, groups=2, deformable_groups=2), 16)],
    ids=["rows", "filter_after_the_loop", "grid_sample"],
)
def test_unknown_sizes_are_tiled_by_a_loop(op_case, rng, conv, opset):
    # One short tile; several, of which the last is short; whole tiles only; and no image.
    many = {
        11: [(2, 15, 17), (1, 2, 151)],
        13: [(2, 5, 7), (1, 6, 6)],
        16: [(2, 45, 47), (1, 56, 64)],
    }
    feeds = [conv.feed(rng, *sizes) for sizes in [(1, 2, 3), *many[opset], (0, 3, 3)]]
    case = op_case(conv, feeds[0], weights=conv.weights(rng), dynamic="NHW")
    for without in ([], ["Loop"]):
        exported = case.export(opset, without=without)
        exported.assert_matches_paddle(*feeds)
        assert exported.onnx_ops["Loop"] == (not without)


def test_layers_of_one_size_share_their_shape_arithmetic(op_case, rng):
    conv = Conv(WIDE, WIDE, mask=False)
    weights = conv.weights(rng) | {"shifts": normal(rng, 18, WIDE, 3, 3) / 20}

    def layers(x, *, weight, shifts):
        for _ in range(3):
            x = conv(x, conv2d(x, shifts, padding=1), weight=weight)
        return x

    feeds = conv.feed(rng)[:1], conv.feed(rng, 2, 1, 9)[:1]
    exported = op_case(layers, feeds[0], weights=weights, dynamic="NHW").export(11)
    exported.assert_matches_paddle(*feeds)
    assert exported.onnx_ops["Range"] == 3  # Images, rows and columns.


@NARROW_AND_WIDE
@pytest.mark.parametrize("groups", [1, 2])
def test_filter_given_at_run_time(op_case, rng, channels, groups):
    conv = Conv(channels, groups=groups)
    feeds = [[conv.weights(rng)["weight"], *conv.feed(rng)] for _ in range(2)]
    case = op_case(lambda weight, *inputs: conv(*inputs, weight=weight), feeds[0])
    case.assert_matches_paddle(*feeds, opsets=RUNGS)


def test_kernel_of_unknown_size_needs_the_native_op(op_case, rng):
    conv = Conv()
    feed = [conv.weights(rng)["weight"], *conv.feed(rng)]
    case = op_case(lambda weight, *inputs: conv(*inputs, weight=weight), feed, dynamic={0: "HW"})
    case.assert_matches_paddle(feed, opsets=[19])
    with pytest.raises(p2o_ext.ExportError, match="kernel's size"):
        case.export(18)


@NARROW_AND_WIDE
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_borders_and_far_or_nan_offsets(op_case, rng, channels, dtype):
    conv = Conv(channels, dtype=dtype)
    on_borders, far = conv.feed(rng), conv.feed(rng)
    on_borders[1] = np.round(4 * on_borders[1]) / 2
    extremes = [9, -9, 3e9, -3e9, 2.0**32, 1e30, np.inf, -np.inf, np.nan]
    far[1].flat[::5] = np.resize(extremes, far[1].flat[::5].size)
    case = op_case(conv, far, weights=conv.weights(rng))
    assert np.isfinite(case.run_paddle(far)).all()
    case.assert_matches_paddle(on_borders, far, opsets=(7, 8, 9, 12, 16, 19))


@NARROW_AND_WIDE
def test_infinite_pixel_reaches_only_the_taps_that_touch_it(op_case, rng, channels):
    conv = Conv(channels)
    feed = conv.feed(rng)
    feed[0][0, 0, 0, 0] = np.inf
    case = op_case(conv, feed, weights=conv.weights(rng))
    [expected] = case.run_paddle(feed)
    untouched = np.isfinite(expected)
    assert 0.5 < untouched.mean() < 1
    for exported in case.at_opsets([7, 11, 16]):
        [got] = exported.run(feed)
        assert_same([np.isfinite(got), got[untouched]], [untouched, expected[untouched]])


@NARROW_AND_WIDE
@pytest.mark.parametrize("without", [[], ["DeformConv"]])
def test_float64(op_case, rng, channels, without):
    conv = Conv(2 * channels, deformable_groups=2, bias=True, dtype="float64")
    feeds = conv.feed(rng), conv.feed(rng, 2, 3, 4)
    case = op_case(conv, feeds[0], weights=conv.weights(rng), dynamic="NHW")
    for exported in case.at_opsets([19] if without else [7, 11, 19], without=without):
        exported.assert_matches_paddle(*feeds)
        assert ("DeformConv" in exported.onnx_ops) == (exported.opset == 19 and not without)


def test_batch_beyond_im2col_step(op_case, rng):
    conv = Conv(2, 2)
    feed = conv.feed(rng, 65, 3, 3)
    op_case(conv, feed, weights=conv.weights(rng)).assert_matches_paddle(feed, opsets=RUNGS)


@NARROW_AND_WIDE
@pytest.mark.parametrize("dynamic", ["", "N", "NHW"])
def test_empty_batch(op_case, rng, channels, dynamic):
    conv = Conv(channels)
    feed = conv.feed(rng, 0)
    case = op_case(conv, feed, weights=conv.weights(rng), dynamic=dynamic)
    case.assert_matches_paddle(feed, opsets=RUNGS)


def test_more_pixels_than_float32_can_count(op_case, rng):
    conv = Conv(1, 1, kernel=(1, 1), stride=(100, 100), padding=(0, 0))
    feed = conv.feed(rng, 1, 4400, 4400)
    op_case(conv, feed, weights=conv.weights(rng)).assert_matches_paddle(feed, opsets=[7])


@pytest.mark.parametrize("mask", [False, True])
def test_legacy_format(op_case, rng, mask):
    conv = Conv(stride=(2, 1), deformable_groups=2, mask=mask)
    feed = [conv.weights(rng)["weight"], *conv.feed(rng, 2)]
    case = op_case(lambda weight, *inputs: conv(*inputs, weight=weight), feed, legacy=True)
    case.assert_matches_paddle(feed, opsets=RUNGS)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def convs(draw):
    groups, deformable_groups = draw(st.sampled_from([1, 1, 2, 3])), draw(st.integers(1, 4))
    unit = int(np.lcm(groups, deformable_groups))
    return Conv(
        channels=unit * draw(st.sampled_from([1, 3, 17, WIDE])),
        outputs=unit * draw(st.integers(1, 2)),
        kernel=draw(pairs(1, 3)),
        stride=draw(pairs(1, 3)),
        padding=draw(pairs(0, 2)),
        dilation=draw(pairs(1, 2)),
        groups=groups,
        deformable_groups=deformable_groups,
        mask=draw(st.booleans()),
        bias=draw(st.booleans()),
        dtype=draw(st.sampled_from(["float32", "float32", "float64"])),
    )


@given(
    conv=convs(),
    opset=st.sampled_from(ALL_OPSETS),
    images=st.integers(1, 3),
    size=pairs(5, 12),
    dynamic=st.sampled_from(["", "N", "HW", "NHW"]),
    seed=st.integers(0, 2**16),
)
def test_any_attributes_at_any_opset(conv, opset, images, size, dynamic, seed):
    rng = np.random.default_rng(seed)
    other = [n + (axis in dynamic) for axis, n in zip("NHW", (images, *size), strict=True)]
    feeds = conv.feed(rng, images, *size), conv.feed(rng, *other)
    with tempfile.TemporaryDirectory() as folder:
        case = Case(Path(folder), conv, feeds[0], weights=conv.weights(rng), dynamic=dynamic)
        case.assert_matches_paddle(*feeds, opsets=[opset])


@pytest.mark.parametrize("opset", [9, 11])
def test_one_tile_of_unknown_size(op_case, rng, monkeypatch, opset):
    """Fusion tries its replacements with a single tile, and gives up if that is refused."""
    monkeypatch.setitem(vars(CPU), "convolution_tiles", 1)
    conv = Conv()
    feeds = conv.feed(rng), conv.feed(rng, 2, 3, 4)
    exported = op_case(conv, feeds[0], weights=conv.weights(rng), dynamic="NHW").export(opset)
    exported.assert_matches_paddle(*feeds)
    assert exported.onnx_ops["ReduceSum"] == 1
