"""Where a graph rests on an assumption about run-time sizes, it fails if that is false."""

import numpy as np
import paddle
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from paddle.vision import ops

import p2o_ext
from onnxbase import normal
from ops.formulas import by_formula
from ops.row import call
from ops.rows_fused import attention, flash
from ops.rows_legacy import legacy_op


def assert_holds_or_fails(case, fitting, other, opsets=(7, 11, 19)):
    for exported in case.at_opsets(opsets):
        exported.assert_matches_paddle(fitting)
        assert exported.result.warnings == ()
        with pytest.raises(Fail, match=r"cannot be reshaped|must be 1"):
            exported.run(other)


def test_a_named_axis_of_unknown_size_must_be_1_to_be_squeezed(op_case, rng):
    ones, other = [normal(rng, 2, 3, 1, 1)], [normal(rng, 2, 3, 4, 1)]
    case = op_case(lambda x: x.squeeze([2, 3]), ones, dynamic="HW")

    assert_holds_or_fails(case, ones, other)
    case.export(input_shapes={"x0": [2, 3, 4, 1]}).assert_matches_paddle(other)


@pytest.mark.parametrize("dtype", ["float32", "bool"])
def test_squeezing_without_axes_keeps_the_rank_that_was_saved(op_case, rng, dtype):
    two, one = [normal(rng, 2, 1, 3, dtype=dtype)], [normal(rng, 1, 1, 3, dtype=dtype)]
    case = op_case(paddle.squeeze, two, dynamic=[0])

    assert_holds_or_fails(case, two, one)
    case.export(input_shapes={"x0": [1, 1, 3]}).assert_matches_paddle(one)
    case.export(input_shapes={"x0": ["n", "freed", 3]}).assert_matches_paddle(two)


def test_a_right_side_that_is_taken_for_vectors(op_case, rng):
    x = normal(rng, 2, 3, 3) + 4 * np.eye(3, dtype="float32")
    vectors, matrix = [x, normal(rng, 2, 3)], [x[:1], normal(rng, 3, 3)]

    assert_holds_or_fails(op_case(paddle.linalg.solve, vectors, dynamic=[0]), vectors, matrix, [19])


def test_causal_flash_attention_needs_as_many_keys_as_queries(op_case, rng):
    q, k = normal(rng, 1, 3, 2, 8), normal(rng, 1, 5, 2, 8)
    graph = by_formula(call(flash, causal=True), call(attention, lead=0))

    assert_holds_or_fails(op_case(graph, [q, q, q], dynamic=[1]), [k, k, k], [q, k, k], [11, 19])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("roi_align", {"sampling_ratio": 2, "aligned": True}),
        ("roi_align", {"sampling_ratio": -1, "aligned": True}),
        ("roi_pool", {}),
        ("psroi_pool", {"output_channels": 2}),
    ],
)
def test_boxes_without_counts_need_one_image(op_case, rng, op, attributes):
    x, boxes = normal(rng, 2, 8, 8, 8), np.float32([[0, 1, 5, 6], [2, 2, 7, 4]])
    attributes = {"pooled_height": 2, "pooled_width": 2, "spatial_scale": 1.0, **attributes}
    outputs = "Out Argmax" if op == "roi_pool" else "Out"
    pool = by_formula(
        lambda x, boxes: paddle.utils.flatten(
            legacy_op(op, "X ROIs", outputs, **attributes)(x, boxes)
        )[0],
        lambda x, boxes: counted(op, x, boxes, attributes.get("sampling_ratio")),
    )
    del pool.rewrite
    case = op_case(pool, [x, boxes], dynamic=[0], legacy=True)

    assert_holds_or_fails(case, [x[:1], boxes], [x, boxes], [11, 19])
    with pytest.raises(p2o_ext.ExportError, match="fix the batch at 1"):
        case.export(input_shapes={"x0": [2, 8, 8, 8]})


def counted(op, x, boxes, sampling_ratio):
    """Paddle's kernel, told that all the boxes are in the one image."""
    operands = map(paddle.to_tensor, (x, boxes, np.int32([len(boxes)])))
    more = {"sampling_ratio": sampling_ratio} if sampling_ratio else {}
    return getattr(ops, op)(*operands, 2, **more).numpy()


def test_box_clip_needs_one_image(op_case):
    boxes, info = np.float32([[-1, 2, 30, 9]]), np.float32([[8, 20, 1], [9, 9, 1]])
    clip = by_formula(
        legacy_op("box_clip", "Input ImInfo", "Output"), lambda *_: np.float32([[0, 2, 19, 7]])
    )
    del clip.rewrite
    case = op_case(clip, [boxes, info], dynamic=[0], legacy=True)

    assert_holds_or_fails(case, [boxes, info[:1]], [boxes, info])


def test_the_empty_cache_that_starts_a_stream_may_be_squeezed(op_case, rng):
    def frames_and_total(cache):
        cache = cache.squeeze(0)
        return paddle.shape(cache)[2], cache.sum()

    feeds = [[normal(rng, *shape)] for shape in [(1, 2, 3, 4), (0, 0, 0, 0), (1, 2, 0, 4)]]

    for exported in op_case(frames_and_total, feeds[0], dynamic="all").at_opsets([7, 11, 21]):
        exported.assert_matches_paddle(*feeds)
        with pytest.raises(Fail, match="must be 1"):
            exported.run([normal(rng, 0, 2, 3, 4)])


def test_an_int64_product_is_refused_where_it_would_be_rounded(op_case):
    large = [np.int64([2**40 + 1, 2**20 + 1])]
    case = op_case(paddle.prod, large, dynamic=[0])

    with pytest.raises(p2o_ext.ExportError, match="opset 11"):
        case.export(10)
    case.assert_matches_paddle(large, opsets=[11])
