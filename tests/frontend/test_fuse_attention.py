"""Attention, rotary embedding and RMS norm become ONNX's own ops from opset 23."""

import re

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from onnxbase import NEWEST_OPSET, normal
from ops import rows_fused

needs_opset_23 = pytest.mark.skipif(NEWEST_OPSET < 23, reason="the installed onnx is too old")
LOWEST = float(np.finfo("float32").min)


def attend(q, k, v, mask, axis=-1):
    return F.softmax(paddle.matmul(q, k, transpose_y=True) * 0.3 + mask, axis) @ v


def weights_too(q, k, v, mask):
    shares = F.softmax(q @ k.transpose([0, 1, 3, 2]))
    return shares @ v, shares


#: Of q, k and v, which are [2, 3, 4, 4], and a mask [2, 1, 4, 4].
ATTENTION = {
    "masked": attend,
    "mask_of_keys": lambda q, k, v, mask: attend(q, k, v, mask[:, :, 3:]),
    "scaled_first": lambda q, k, v, mask: F.softmax((q / 2) @ k.transpose([0, 1, 3, 2])) @ v,
    "untransposed": lambda q, k, v, mask: F.softmax(q @ k) @ v,
    "heads_in_batch": lambda q, k, v, mask: attend(q[0], k[0], v[0], mask[0]),
    "paddles_own": lambda q, k, v, mask: F.scaled_dot_product_attention(q, k, v, is_causal=True),
}
NOT_ATTENTION = {
    "over_queries": lambda q, k, v, mask: attend(q, k, v, mask, -2),
    "negative_scale": lambda q, k, v, mask: F.softmax(q @ k * -1) @ v,
    "shared_keys": lambda q, k, v, mask: attend(q, k[:1], v[:1], mask),
    "mask_adds_images": lambda q, k, v, mask: attend(q[:1], k[:1], v[:1], mask),
    "mask_multiplies": lambda q, k, v, mask: F.softmax(q @ k * (mask > 0).astype("float32")) @ v,
    "values_transposed": lambda q, k, v, mask: paddle.matmul(F.softmax(q @ k), v, transpose_y=True),
    "weights_too": weights_too,
}


def attention_feed(rng):
    mask = np.where(np.tri(4, k=-1), normal(rng, 2, 1, 4, 4), LOWEST).astype("float32")
    return [*(normal(rng, 2, 3, 4, 4) for _ in "qkv"), mask]  # Its first query sees no key.


@needs_opset_23
@pytest.mark.parametrize("name", [*ATTENTION, *NOT_ATTENTION])
def test_attention(op_case, rng, name):
    feed = attention_feed(rng)
    graph = (ATTENTION | NOT_ATTENTION)[name]
    exported = op_case(lambda *given: [graph(*given), given[3] > 0], feed).export(23)
    exported.assert_matches_paddle(feed)
    assert exported.onnx_ops["Attention"] == (name in ATTENTION)


@pytest.mark.parametrize("opset", [7, 17, NEWEST_OPSET])
def test_a_causal_mask_is_made_once_for_all_heads(op_case, rng, opset):
    def graph(x):
        for _ in range(2):
            x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        return x

    small, large = normal(rng, 1, 3, 2, 4), normal(rng, 2, 5, 2, 4)
    exported = op_case(graph, [small], dynamic=[0, 1]).export(opset)
    exported.assert_matches_paddle([small], [large])
    assert opset < 14 or exported.onnx_ops["Trilu"] == 1


def rotate(x, cos, sin, twist=""):
    front, back = x.chunk(2, -1) if twist == "split" else (x[..., :3], x[..., 3:])
    if twist == "other_halves":
        front, back = back, front
    if twist == "other_sign":
        front, back = -front, -back
    return x * cos + paddle.concat([-back, front], -1) * sin


def by_table(x, positions, table, twist=""):
    angles = table if twist == "unequal" else np.tile(table[:, :3], 2)
    waves = (paddle.assign(wave(angles))[positions] for wave in (np.cos, np.sin))
    return rotate(x, *(wave.unsqueeze(1 if twist == "heads_first" else 2) for wave in waves), twist)


def by_angles(x, positions, table, twist=""):
    half = positions.astype("float32").unsqueeze([2, 3]) * paddle.assign(table[0, :3])
    angles = paddle.concat([half, half * 2 if twist == "unequal" else half], -1)
    return rotate(x, angles.cos(), angles.sin())


@needs_opset_23
@pytest.mark.parametrize(
    ("graph", "twist", "is_rotary"),
    [
        *((by_table, twist, True) for twist in ("", "split", "heads_first")),
        *((by_table, twist, False) for twist in ("unequal", "other_halves", "other_sign")),
        (by_angles, "", True),
        (by_angles, "unequal", False),
    ],
)
def test_rotary_embedding(op_case, rng, graph, twist, is_rotary):
    table = normal(rng, 9, 6)
    feeds = [[normal(rng, n, 4, 4, 6), rng.integers(0, 9, (n, 4))] for n in (1, 2, 0)]
    case = op_case(lambda x, at: graph(x, at, table, twist), feeds[0], dynamic=[0])
    exported = case.export(23)
    exported.assert_matches_paddle(*feeds)
    assert exported.onnx_ops["RotaryEmbedding"] == is_rotary


@needs_opset_23
def test_rms_norm(op_case, rng):
    def graph(x, w):
        return x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w

    x = normal(rng, 2, 3, 8)
    case = op_case(graph, [x], weights={"w": normal(rng, 8)})
    for without in [], ["RMSNormalization"]:
        exported = case.export(23, without=without)
        exported.assert_matches_paddle([x])
        assert (exported.onnx_ops == {"RMSNormalization": 1}) == (not without)


@needs_opset_23
@pytest.mark.parametrize(
    "row",
    [
        row
        for row in rows_fused.ROWS
        if re.search("flash|efficient|rms|rotary", row.id) and not row.refused
    ],
    ids=lambda row: row.id,
)
def test_the_ops_of_a_gpu_build(op_case, rng, row):
    feeds = [[entry.array(rng, turn) for entry in row.inputs] for turn in (0, 1)]
    weights = {name: entry.array(rng, 0) for name, entry in row.weights.items()}
    dynamic = {position: entry.unknown_axes for position, entry in enumerate(row.inputs)}
    exported = op_case(row.graph, feeds[0], weights=weights, dynamic=dynamic).export(23)
    exported.assert_matches_paddle(*feeds, tolerance=row.tolerance)
    native = {"Attention", "RMSNormalization", "RotaryEmbedding"} & set(exported.onnx_ops)
    assert bool(native) != ("with_tables" in row.id)  # Those tables are inputs.


def test_changes_of_layout_are_joined(op_case, rng):
    def graph(x):
        back = x.transpose([1, 2, 0]).transpose([2, 0, 1])
        return F.relu(back).transpose([1, 0, 2]).transpose([0, 2, 1]).unsqueeze(0).reshape([-1, 2])

    small, large = normal(rng, 2, 3, 4), normal(rng, 4, 3, 4)
    exported = op_case(graph, [small], dynamic=[0]).export()
    exported.assert_matches_paddle([small], [large])
    assert exported.onnx_ops == {"Relu": 1, "Transpose": 1, "Reshape": 1}


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize(
    ("divisor", "widths", "kept"),
    [
        ([1.0], [0, 0], set()),
        ([2.0], [0, 1], {"Div", "Pad"}),
        ([[[[1.0]]]], [0, 0], {"Div"}),  # It adds an axis.
    ],
)
def test_idle_nodes_are_left_out(op_case, rng, opset, divisor, widths, kept):
    def graph(x):
        padded = F.pad(F.relu(x), widths, mode="reflect", data_format="NCL")
        return padded / paddle.to_tensor(divisor)

    small, large = normal(rng, 2, 3, 4), normal(rng, 4, 3, 4)
    exported = op_case(graph, [small], dynamic=[0]).export(opset)
    exported.assert_matches_paddle([small], [large])
    assert {"Div", "Pad"} & set(exported.onnx_ops) == kept
