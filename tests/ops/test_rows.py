"""Run every row of the rows_*.py files against Paddle, whoever converts its op."""

import importlib
from pathlib import Path

import pytest

import p2o_ext
from p2o_ext import _core
from p2o_ext.host.checked import checked_ops

OPSETS = (7, 11, 13, 18, 21)
ROWS = [
    row
    for file in sorted(Path(__file__).parent.glob("rows_*.py"))
    for row in importlib.import_module(f"ops.{file.stem}").ROWS
]
TABLE = _core.table()


def advertised_opset(op):
    return min(TABLE[op].rungs) if op in TABLE else checked_ops().get(op, {"opset": 7})["opset"]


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

    lowest = row.lowest or max(map(advertised_opset, row.ops))
    if lowest > 7:
        with pytest.raises(p2o_ext.ExportError, match=f"opset {lowest}"):
            case.export(lowest - 1)
    for exported in case.at_opsets(sorted({max(opset, lowest) for opset in OPSETS})):
        exported.assert_matches_paddle(*feeds, tolerance=row.tolerance)
        for op in row.ops:
            sources = {entry.source for entry in exported.result.ops if entry.op == op}
            assert sources == {"host" if op in checked_ops() else "table"}, op
        assert named_at(row.emits, exported.opset) <= set(exported.onnx_ops)
        assert not named_at(row.avoids, exported.opset) & set(exported.onnx_ops)


def test_each_op_left_to_the_host_has_a_row_at_its_advertised_opset():
    """test_row then proves that the host converts the op there, and that one lower is refused."""
    proven = {
        op
        for row in ROWS
        if not row.refused
        for op in row.ops
        if (row.lowest or max(map(advertised_opset, row.ops))) == advertised_opset(op)
    }
    assert set(checked_ops()) <= proven


def test_no_op_is_listed_for_both_the_host_and_the_table():
    assert not set(checked_ops()) & set(TABLE)


def test_entries_have_only_known_keys():
    for op, entry in checked_ops().items():
        assert set(entry) <= {"opset", "limits", "dtypes"}, op


def test_rows_have_distinct_ids():
    assert len({row.id for row in ROWS}) == len(ROWS)
