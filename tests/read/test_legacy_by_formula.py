"""Legacy files with ops that Paddle's CPU build cannot run, against formulas."""

import numpy as np
import pytest

import p2o_ext
from onnxbase import assert_same, open_session
from ops import rows_fused
from read.legacy_files import File

#: An op, its inputs in the order of its row, and its output, as some release declares them.
TOOLKIT_OPS = [
    ("ms_deform_attn", "value sampling_locations attention_weights", "out", {"im2col_step": 64}),
    ("ms_deform_attn", "value sampling_loc attn_weight", "output", {"im2col_step": 64}),
    (
        "grid_sample_3d",
        "x grid",
        "out",
        {"mode": "bilinear", "padding_mode": "border", "align_corners": False},
    ),
    ("rbox_iou", "RBox1 RBox2", "Output", {}),
    ("rbox_iou", "RBOX1 RBOX2", "Output", {}),
    ("nms_rotated", "Boxes Scores", "Output", {"threshold": 0.2}),
]


def results(folder, kind, feed, output, expected, attributes):
    file = File()
    for name, x in (*feed.items(), (output, expected)):
        file.top.declare(name, x.shape, x.dtype.name)
    file.top.op(kind, {name: name for name in sorted(feed)}, {output: output}, **attributes)
    exported = p2o_ext.export(file.save(folder, " ".join(feed), output), 17)
    return open_session(exported.path).run(None, feed)


@pytest.mark.parametrize(("kind", "inputs", "output", "attributes"), TOOLKIT_OPS)
def test_toolkit_op(tmp_path, rng, kind, inputs, output, attributes):
    row = next(row for row in rows_fused.CUSTOM if row.ops == [kind])
    arrays = [entry.array(rng, 0) for entry in row.inputs]
    names = [*inputs.split(), "spatial_shapes", "level_start_index"]
    expected = row.graph.formula(*arrays)

    feed = dict(zip(names, arrays, strict=False))
    assert_same(results(tmp_path, kind, feed, output, expected[0], attributes), expected)


@pytest.mark.parametrize(
    ("kind", "inputs", "output", "attributes"),
    [
        ("flash_attn", "q k v", "out", {}),
        (
            "memory_efficient_attention",
            "query key value",
            "output",
            {"dropout_p": 0.0, "scale": -1.0, "max_seqlen_q": -1.0, "max_seqlen_k": -1.0},
        ),
    ],
)
def test_paddle_2_aligns_the_first_query_and_key(tmp_path, rng, kind, inputs, output, attributes):
    arrays = [rng.standard_normal((2, length, 3, 8), "float32") for length in (4, 6, 6)]
    expected = np.float32(rows_fused.attention(*arrays, lead=0))

    feed = dict(zip(inputs.split(), arrays, strict=True))
    attributes = {"causal": True, "is_test": True, **attributes}
    assert_same(results(tmp_path, kind, feed, output, expected, attributes), [expected])


@pytest.mark.parametrize(
    ("kind", "attributes", "expected"),
    [
        ("rrelu", {"is_test": True, "lower": 0.25, "upper": 0.75}, [[-2, 1, np.nan], [2, -3, 3]]),
        ("nanmedian", {"axis": [1], "keepdim": False}, [-1.5, 2]),
    ],
)
def test_ops_that_paddle_2_fails_on_once_saved(tmp_path, kind, attributes, expected):
    feed, expected = {"X": np.float32([[-4, 1, np.nan], [2, -6, 3]])}, np.float32(expected)

    assert_same(results(tmp_path, kind, feed, "Out", expected, attributes), [expected])
