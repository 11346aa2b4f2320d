"""Run every row of the rows_*.py files against Paddle."""

import importlib
from pathlib import Path

import pytest

import p2o_ext
from onnxbase import NEWEST_OPSET
from p2o_ext import _core

OPSETS = (7, 11, 13, 18, NEWEST_OPSET)
ROWS = [
    row
    for file in sorted(Path(__file__).parent.glob("rows_*.py"))
    for row in importlib.import_module(f"ops.{file.stem}").ROWS
]
#: The ops that need more than opset 7, by the first opset that has the nodes for them.
NEED_OPSET = {
    9: """acosh asinh atanh cosh erf masked_select nonzero repeat_interleave_with_tensor_index
    sinh""",
    11: """bincount distribute_fpn_proposals generate_proposals generate_proposals_v1 histogram
    index_add matrix_nms multiclass_nms multiclass_nms2 multiclass_nms3 nms nms_rotated psroi_pool
    put_along_axis rbox_iou scatter scatter_nd_add unique unique_consecutive unpool unpool3d
    viterbi_decode""",
}
LOWEST = {op: opset for opset, ops in NEED_OPSET.items() for op in ops.split()}
#: From these opsets onnxruntime has no kernel for an op that a row would emit.
LOST = {28: "DequantizeLinear QuantizeLinear"}


def named_at(names, opset):
    if isinstance(names, dict):
        names = names.get(max((key for key in names if key <= opset), default=None), "")
    return set(names.split())


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.id)
def test_row(op_case, rng, row):
    feeds = [[entry.array(rng, turn) for entry in row.inputs] for turn in (0, 1)]
    case = op_case(
        row.graph,
        feeds[0],
        weights={name: entry.array(rng, 0) for name, entry in row.weights.items()},
        dynamic={position: entry.unknown_axes for position, entry in enumerate(row.inputs)},
        legacy=row.legacy,
    )
    if row.refused:
        for opset in (row.lowest or 11, 21):
            with pytest.raises(p2o_ext.ExportError, match=row.refused):
                case.export(opset)
        return

    lowest = row.lowest or max(LOWEST.get(op, 7) for op in row.ops)
    if lowest > 7:
        with pytest.raises(p2o_ext.ExportError, match=f"opset {lowest}"):
            case.export(lowest - 1)
    for exported in case.at_opsets(sorted({max(opset, lowest) for opset in row.opsets or OPSETS})):
        exported.assert_matches_paddle(*feeds, tolerance=row.tolerance)
        for op in row.ops:
            sources = {entry.source for entry in exported.result.ops if entry.op == op}
            assert sources == {"table"}, op
        lost = named_at(LOST, exported.opset)
        assert named_at(row.emits, exported.opset) - lost <= set(exported.onnx_ops)
        assert not named_at(row.avoids, exported.opset) & set(exported.onnx_ops)


def test_the_table_advertises_the_same_lowest_opsets():
    advertised = {op: min(entry.rungs) for op, entry in _core.table().items()}

    assert {op: opset for op, opset in advertised.items() if opset > 7} == LOWEST


def test_rows_have_distinct_ids():
    assert len({row.id for row in ROWS}) == len(ROWS)
