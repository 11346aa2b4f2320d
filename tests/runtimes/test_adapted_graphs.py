"""A graph that has been fitted to a target is still plain ONNX, which onnxruntime can judge."""

import zlib
from collections import Counter

import numpy as np
import onnx_ir as ir
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddle.vision import ops

from onnxbase import assert_same, normal, open_session, uniform
from ops.test_rows import ROWS
from p2o_ext.options import Options
from p2o_ext.pipeline import convert
from p2o_ext.source import open_source
from p2o_ext.targets.profile import runtimes

#: A target -> the share of the rows that it must take, as refusing is no way to pass. The rows are
#: dealt out to these groups, to save time. tools/check_profile runs all in the runtimes themselves.
GROUPS = [
    {"mnn": 0.96, "ncnn": 0.18, "onnxruntime_cuda": 0.98, "tensorrt": 0.92},
    {"opencv-4.11": 0.42, "openvino": 0.97, "tensorrt_rtx": 0.93},
    {"onnxruntime-1.16.3": 0.98, "opencv": 0.94, "rknn": 0.5},
]


def without_padding(outputs):
    """Each count must fit its output, whose other rows must be zeros."""
    for name, array in outputs.items():
        if (count := outputs.get(f"{name}_count")) is not None:
            assert count.item() <= len(array) and not array[count.item() :].any()
            yield array[: count.item()]
        elif name.removesuffix("_count") not in outputs.keys() - {name}:
            yield array


def exports_right(source, target, feed, expected, tolerance):
    """False if it is refused. Nothing is written, and no remedy is sought."""
    conversion = convert(source, Options(17, target=target))
    if conversion.blockers:
        return False
    session = open_session(ir.to_proto(conversion.model).SerializeToString())
    got = session.run(None, {f"x{position}": x for position, x in enumerate(feed)})
    named = {output.name: x for output, x in zip(conversion.outputs, got, strict=True)}
    # A target that computes in 32 bits may be given a float32 graph for a float64 op.
    if any("32 bits" in warning for warning in conversion.warnings):
        tolerance = tolerance or (1e-2 if any(x.dtype == "float16" for x in got) else 1e-4)
        if any(x.dtype == "int64" and (x != x.astype("int32")).any() for x in (*feed, *expected)):
            # The runtime cannot hold these numbers, so only dtypes and shapes can be judged.
            pairs = zip(without_padding(named), expected, strict=True)
            assert all((x.dtype, x.shape) == (y.dtype, y.shape) for x, y in pairs)
            return True
    assert_same(list(without_padding(named)), expected, tolerance)
    return True


@pytest.mark.parametrize("shares", GROUPS, ids="+".join)
def test_the_rows_are_right_or_refused(op_case, shares):
    rows = [row for row in ROWS if not (row.refused or row.legacy)]
    rows, exported, failures = rows[GROUPS.index(shares) :: len(GROUPS)], Counter(), []
    for row in rows:
        rng = np.random.default_rng(zlib.crc32(row.id.encode()))
        feed = [entry.array(rng, 0) for entry in row.inputs]
        weights = {name: entry.array(rng, 0) for name, entry in row.weights.items()}
        case = op_case(row.graph, feed, weights=weights)
        expected = case.run_paddle(feed)
        with open_source(case.folder, Options()) as source:
            for target in shares:
                try:
                    exported[target] += exports_right(source, target, feed, expected, row.tolerance)
                except Exception as error:
                    failures.append(f"{row.id} for {target}: {error!r:.300}")

    assert not failures, "\n".join(failures)
    for target, share in shares.items():
        assert exported[target] >= share * len(rows), target


def test_every_runtime_is_in_a_group():
    assert {target.partition("-")[0] for group in GROUPS for target in group} == set(runtimes())


@given(k=st.integers(1, 12), largest=st.booleans(), axis=st.integers(0, 1), seed=st.integers(0, 9))
def test_ties_are_broken_by_index_where_top_k_is_unstable(op_case, k, largest, axis, seed):
    x = np.random.default_rng(seed).integers(0, 4, (12, 13)).astype("float32")
    exported = op_case(lambda x: paddle.topk(x, k, axis, largest), [x]).export(17, target="mnn")

    order = np.argsort(-x if largest else x, axis, kind="stable")
    np.testing.assert_array_equal(exported.run([x])[1], order.take(range(k), axis))
    assert exported.onnx_ops["TopK"] > 1


def test_a_k_beyond_tensorrts_limit_takes_several_rounds(op_case, rng):
    feed = [rng.permutation(9000).astype("float32")]
    case = op_case(lambda x: paddle.topk(x, 8000), feed)

    case.assert_matches_paddle(feed, opsets=[17], target="tensorrt_rtx")


@pytest.mark.parametrize(
    ("target", "opset", "most"),
    [("tensorrt_rtx", 9, 70), ("tensorrt_rtx", 16, 25), ("rknn", 7, 70), ("rknn", 17, 70)],
)
@pytest.mark.parametrize("groups", [1, 4])
def test_a_deformable_convolution_is_few_nodes_of_low_rank(
    op_case, rng, target, opset, most, groups
):
    def graph(x, offset, mask, weight):
        return ops.deform_conv2d(x, offset, weight, None, 1, 1, 1, groups, 1, mask)

    feed = [normal(rng, 2, channels, 20, 20) for channels in (64, 18 * groups, 9 * groups)]
    case = op_case(graph, feed, weights={"weight": normal(rng, 8, 64, 3, 3) / 24})

    exported = case.export(opset, target=target)

    exported.assert_matches_paddle(feed)
    assert len(exported.model.graph.node) <= most
    assert all(len(x.type.tensor_type.shape.dim) <= 4 for x in exported.model.graph.value_info)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "reflection"])
def test_ncnn_gets_a_grid_that_is_reflected_and_rounded(op_case, rng, mode, padding):
    feed = [normal(rng, 2, 3, 5, 9), uniform(rng, -6, 6, 2, 4, 4, 2).round(1)]
    case = op_case(lambda x, grid: F.grid_sample(x, grid, mode, padding), feed)

    case.assert_matches_paddle(feed, opsets=[17], target="ncnn")


def test_the_cuda_provider_gets_no_op_that_it_leaves_to_the_cpu(op_case, rng):
    feed = [normal(rng, 1, 2, 5, 5), uniform(rng, -1, 1, 1, 4, 4, 2)]
    case = op_case(lambda x, grid: F.hardswish(F.grid_sample(x, grid)), feed)

    for opset, has_kernel in ((17, True), (20, False)):
        exported = case.export(opset, target="onnxruntime_cuda")
        exported.assert_matches_paddle(feed)
        assert ("GridSample" in exported.onnx_ops) == has_kernel
        assert "HardSwish" not in exported.onnx_ops


def test_an_op_that_must_leave_the_gpu_is_named(op_case, rng):
    exported = op_case(paddle.atan, [normal(rng, 3)]).export(17, target="onnxruntime_cuda")

    assert exported.result.warnings == (
        "onnxruntime_cuda leaves the GPU for ONNX Atan, which costs time.",
    )


@pytest.mark.parametrize("target", ["mnn", "openvino"])
def test_filters_of_unknown_number_become_a_product(op_case, rng, target):
    feeds = [[normal(rng, 2, 3, 4, 5), normal(rng, count, 3, 1, 1)] for count in (2, 7)]
    case = op_case(F.conv2d, feeds[0], dynamic={1: [0]})

    exported = case.export(17, target=target)

    assert "Conv" not in exported.onnx_ops
    for feed in feeds:
        exported.assert_matches_paddle(feed)


@pytest.mark.parametrize("direction", ["forward", "bidirect"])
@pytest.mark.parametrize("kind", [paddle.nn.LSTM, paddle.nn.GRU, paddle.nn.SimpleRNN])
def test_sequence_lengths_are_not_left_to_openvino(op_case, rng, kind, direction):
    def graph(x, lengths, first):
        state = (first, -first) if kind is paddle.nn.LSTM else first
        return paddle.utils.flatten(kind(3, 4, 2, direction)(x, state, lengths))

    states = 2 if direction == "forward" else 4
    feeds = [
        [
            normal(rng, len(lengths), max(lengths), 3),
            np.int64(lengths),
            normal(rng, states, len(lengths), 4),
        ]
        for lengths in ([6, 3, 1], [2, 4])
    ]
    case = op_case(graph, feeds[0], dynamic={0: [0, 1], 1: [0], 2: [1]})

    exported = case.export(17, target="openvino")

    exported.assert_matches_paddle(*feeds)
    layers = [n for n in exported.model.graph.node if n.op_type in ("GRU", "LSTM", "RNN")]
    assert layers and not any(layer.input[4] for layer in layers)


def test_mnn_gets_products_of_equal_batches(op_case, rng):
    feeds = [[normal(rng, n, 4, 5, 3), normal(rng, 1, 4, 3, 2)] for n in (1, 3)]
    exported = op_case(paddle.matmul, feeds[0], dynamic={0: [0]}).export(17, target="mnn")

    exported.assert_matches_paddle(*feeds)
    assert exported.onnx_ops["Expand"] == 1
