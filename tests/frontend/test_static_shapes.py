"""With static_shapes, no shape depends on the data, and the real rows are Paddle's."""

from functools import partial

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle.vision import ops

import p2o_ext
from detection_data import (
    awkward_boxes,
    boxes,
    distinct_scores,
    multiclass_nms,
    pooling_feed,
    tied_scores,
)
from onnxbase import DATA, all_nodes, assert_same, normal, open_session, uniform

TARGETS = [None, "tensorrt_rtx"]


def assert_static(model):
    assert not {node.op_type for node in all_nodes(model.graph)} & {"NonMaxSuppression", "NonZero"}
    for output in model.graph.output:
        assert all(dim.HasField("dim_value") for dim in output.type.tensor_type.shape.dim)


def real_rows(session, results):
    named = {output.name: x for output, x in zip(session.get_outputs(), results, strict=True)}
    counts = {name: named.pop(f"{name}_count") for name in list(named) if f"{name}_count" in named}
    assert all(count.dtype == np.int32 and count.size == 1 for count in counts.values())
    return [x[: counts[name].item()] if name in counts else x for name, x in named.items()]


def check(case, *feeds, target=None, opset=17):
    exported = case.export(opset, static_shapes=True, target=target)
    assert_static(exported.model)
    for feed in feeds:
        assert_same(real_rows(exported.session, exported.run(feed)), case.run_paddle(feed))
    return exported


STEPS = {
    "scale": lambda rows: rows * 2 - 1,
    "log": lambda rows: paddle.log(rows.abs() + 1),
    "twice": lambda rows: paddle.concat([rows, -rows]),
    "filter": lambda rows: paddle.gather(rows, paddle.nonzero(rows[:, 1] > -0.5)[:, 0]),
    "tail": lambda rows: rows[1:],
    "head": lambda rows: rows[:3],
    "product": lambda rows: rows @ paddle.full([3, 3], 0.5),
    "softmax": lambda rows: F.softmax(rows, -1),
    "centre": lambda rows: rows - rows.sum(0),
    "count": lambda rows: rows + paddle.shape(rows)[0].astype("float32"),
    "running": lambda rows: rows.cumsum(0),
}


@given(steps=st.lists(st.sampled_from(list(STEPS)), max_size=4), opset=st.sampled_from([11, 17]))
def test_any_chain_of_ops_on_selected_rows(op_case, steps, opset):
    def graph(x):
        rows = paddle.gather(x, paddle.nonzero(x[:, 0] > 0)[:, 0])
        for step in steps:
            rows = STEPS[step](rows)
        return rows

    x = normal(np.random.default_rng(len(steps)), 9, 3)
    check(op_case(graph, [x]), [x], [abs(x)], opset=opset)


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: paddle.nonzero(x > 0),
        lambda x: paddle.masked_select(x, x > 0),
        lambda x: paddle.masked_select(x, x > 0).sum(),
    ],
)
def test_some_all_and_none_are_selected(op_case, rng, graph):
    x = normal(rng, 4, 5)
    check(op_case(graph, [x]), [x], [abs(x)], [-abs(x)])


def test_reductions_and_top_k_do_not_see_the_padding(op_case, rng):
    def graph(x):
        kept = -paddle.masked_select(x, x > 0)
        return kept.max(), kept.mean(), kept.prod(), *paddle.topk(kept, 2), kept.argsort()

    x = normal(rng, 20)
    check(op_case(graph, [x]), [x], [abs(x)])


@settings(max_examples=12)
@given(
    attributes=st.fixed_dictionaries(
        {
            "nms_top_k": st.sampled_from([-1, 7, 140]),
            "keep_top_k": st.sampled_from([9, -1, 1, 100]),
            "nms_threshold": st.sampled_from([0.25, 0.0, 0.9]),
            "normalized": st.booleans(),
            "background_label": st.sampled_from([-1, 2]),
        }
    ),
    target=st.sampled_from(TARGETS),
    images=st.integers(1, 2),
)
def test_greedy_nms_across_blocks(op_case, attributes, target, images):
    rng = np.random.default_rng(images)
    feeds = [
        [make_boxes(rng, images, 400), make_scores(rng, images, 3, 400)]
        for make_boxes in (boxes, awkward_boxes)
        for make_scores in (distinct_scores, tied_scores)
    ]
    check(op_case(partial(multiclass_nms, **attributes), feeds[0]), *feeds, target=target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("gaussian", [False, True])
def test_matrix_nms_across_blocks(op_case, rng, target, gaussian):
    graph = partial(
        ops.matrix_nms, score_threshold=0.2, post_threshold=0.1, nms_top_k=-1, keep_top_k=150
    )
    feed = [boxes(rng, 2, 500), distinct_scores(rng, 2, 3, 500)]
    check(
        op_case(partial(graph, use_gaussian=gaussian, return_index=True), feed), feed, target=target
    )


@pytest.mark.parametrize("target", TARGETS)
def test_25000_boxes_of_which_all_pass_none_or_all_tie(op_case, rng, target):
    corners, scores = boxes(rng, 1, 25_000), distinct_scores(rng, 1, 2, 25_000)
    graph = partial(multiclass_nms, score_threshold=0.0, keep_top_k=100, nms_threshold=0.3)
    feeds = [[corners, each] for each in (scores, -scores, np.full_like(scores, 0.5))]

    exported = check(op_case(graph, feeds[0]), *feeds, target=target)

    padding = exported.run(feeds[1])[0]
    assert padding.shape == (100, 6)
    np.testing.assert_array_equal(padding[:, :2], np.tile(np.float32([-1, 0]), (100, 1)))


@pytest.mark.parametrize("target", TARGETS)
def test_a_two_stage_detector(op_case, rng, target):
    def graph(scores, deltas, size, anchors, variances, *maps):
        rois, _, count = ops.generate_proposals(
            scores, deltas, size, anchors, variances, 60, 20, 0.6, return_rois_num=True
        )
        levels, restore, counts = ops.distribute_fpn_proposals(rois, 2, 3, 3, 20, rois_num=count)
        pooled = [
            ops.roi_align(x, level, number, 2, x.shape[2] / 64)
            for x, level, number in zip(maps, levels, counts, strict=True)
        ]
        return paddle.gather(paddle.concat(pooled), restore), rois, count

    feed = [
        distinct_scores(rng, 2, 3, 5, 5),
        normal(rng, 2, 12, 5, 5) / 2,
        uniform(rng, 50, 64, 2, 2),
        boxes(rng, 5, 5, 3, extent=64),
        uniform(rng, 0.5, 1, 5, 5, 3, 4),
        normal(rng, 2, 3, 16, 16),
        normal(rng, 2, 3, 8, 8),
    ]
    check(op_case(graph, feed), feed, target=target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("pool", [ops.roi_align, ops.roi_pool, ops.psroi_pool])
def test_pooling_of_boxes(op_case, rng, pool, target):
    feed = pooling_feed(rng, 8, [5, 0, 3], 9, 12)
    feed[1][:, 2:] = np.maximum(feed[1][:, 2:], feed[1][:, :2] + 1)
    check(op_case(lambda *inputs: pool(*inputs, 2), feed), feed, target=target)


def test_nms_in_the_given_order(op_case, rng):
    feeds = [[boxes(rng, 300)], [awkward_boxes(rng, 300)]]
    check(op_case(lambda x: ops.nms(x, 0.4), feeds[0]), *feeds)


@pytest.mark.parametrize("target", [*TARGETS, "tensorrt"])
def test_a_loop_that_fills_a_list_is_unrolled(file, target):
    folder = DATA / "control_flow.fill_list.pir"
    feed = dict(np.load(folder / "inputs.npz"))
    options = {"target": target, "static_shapes": target != "tensorrt"}
    shapes = {name: x.shape for name, x in feed.items()}

    p2o_ext.export(folder, 17, save_file=file, input_shapes=shapes, **options)

    assert "Loop" not in {node.op_type for node in onnx.load(file).graph.node}
    assert_same(open_session(file).run(None, feed), list(np.load(folder / "expected.npz").values()))


def test_a_list_of_no_known_bound_is_refused(file):
    with pytest.raises(p2o_ext.ExportError, match=r"while.*known bound.*input_shapes"):
        p2o_ext.export(DATA / "control_flow.fill_list.pir", save_file=file, static_shapes=True)


@pytest.mark.parametrize(
    ("graph", "op"),
    [
        (lambda x: paddle.unique(x), "unique"),
        (lambda x: paddle.arange(x.sum().astype("int64")), "arange"),
    ],
)
def test_a_size_without_a_padded_form_or_a_bound_is_refused_by_op(op_case, rng, graph, op):
    with pytest.raises(p2o_ext.ExportError, match=f"- {op} at .*static_shapes"):
        op_case(graph, [normal(rng, 4)]).export(static_shapes=True)


def test_tensorrt_keeps_unpadded_outputs_and_says_so(op_case, rng):
    feed = [boxes(rng, 1, 300), distinct_scores(rng, 1, 2, 300)]
    exported = op_case(partial(multiclass_nms, keep_top_k=50), feed).export(17, target="tensorrt")

    exported.assert_matches_paddle(feed)
    assert any("static_shapes=True" in warning for warning in exported.result.warnings)
    for loop in (node for node in all_nodes(exported.model.graph) if node.op_type == "Loop"):
        for variable in loop.attribute[0].g.input:
            assert all(dim.HasField("dim_value") for dim in variable.type.tensor_type.shape.dim)


def test_verify_reads_a_padded_file(op_case, rng):
    x = normal(rng, 4, 5)
    case = op_case(lambda x: paddle.masked_select(x, x > 0), [x])

    assert p2o_ext.verify(case.folder, case.export(static_shapes=True).path, {"x0": x}).ok


@pytest.mark.parametrize("align_corners", [False, True])
def test_sampling_where_the_image_and_the_grid_are_padded(op_case, rng, align_corners):
    def graph(x, grid, keep):
        kept = paddle.nonzero(keep > 0)[:, 0]
        image, points = paddle.gather(x, kept, 3), paddle.gather(grid, kept, 1)
        return F.grid_sample(image, points, align_corners=align_corners).transpose([2, 0, 1, 3])

    given = [normal(rng, 2, 3, 4, 6), uniform(rng, -1.5, 1.5, 2, 6, 5, 2)]
    feeds = [[*given, np.float32(keep)] for keep in ([1, 0, 1, 1, 0, 1], [1] * 6, [0] * 5 + [1])]

    check(op_case(graph, feeds[0]), *feeds)


def test_a_convolution_by_a_padded_number_of_filters(op_case, rng):
    def graph(x, filters, keep):
        return F.conv2d(x, paddle.gather(filters, paddle.nonzero(keep > 0)[:, 0]))[0]

    given = [normal(rng, 1, 3, 4, 5), normal(rng, 4, 3, 1, 1)]
    feeds = [[*given, np.float32(keep)] for keep in ([1, 0, 0, 1], [1] * 4)]

    check(op_case(graph, feeds[0]), *feeds)
