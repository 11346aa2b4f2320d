"""Every op in float16, against Paddle's float32 kernel on the same numbers.

Paddle's GPU kernels compute a float16 op in float32 and round once.
"""

import numpy as np
import paddle
import pytest

from deformable_attention import call_custom_op
from onnxbase import assert_same
from ops import float16_rows, test_float16_legacy
from ops.half import retype_as_half, run_in_half
from ops.test_rows import ROWS
from p2o_ext import _core

TABLE = _core.table()
WITHOUT_FLOATS = """bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift
bitwise_xor complex_arithmetic full_int_array gather_tree one_hot randint randperm sequence_mask
shard_index tril_indices triu_indices"""
#: Ops that Paddle 3's CPU build cannot save in half, each with the op whose mapper it shares.
ALIASES = {
    "memcpy_d2h": "assign",
    "memcpy_h2d": "assign",
    "multiclass_nms": "multiclass_nms3",
    "multiclass_nms2": "multiclass_nms3",
    "generate_proposals_v1": "generate_proposals",
    "partial_sum": "partial_concat",
    "sync_batch_norm": "batch_norm",
}
#: An op -> a graph of the weights [0.25, 0.75], and the mean and dtype of its result.
RANDOM = {
    "gaussian": (lambda x: paddle.randn([4000]) + x[0], 0.25, "float16"),
    "uniform": (lambda x: paddle.rand([4000]) + x[0], 0.75, "float16"),
    "bernoulli": (lambda x: paddle.bernoulli(x.tile([2000])), 0.5, "float16"),
    "gumbel_softmax": (
        lambda x: paddle.nn.functional.gumbel_softmax(x.log().tile([4000, 1]), hard=True)[:, 1],
        0.75,
        "float16",
    ),
    "multinomial": (lambda x: paddle.multinomial(x, 4000, True), 0.75, "int64"),
}


def converted(arrays, source, target):
    with np.errstate(over="ignore"):
        return [x.astype(target) if x.dtype == source else x for x in arrays]


def within_half(x):
    """Finite numbers stay finite."""
    return np.where(np.isfinite(x), x.clip(-65504, 65504), x) if x.dtype == np.float32 else x


def half_rows():
    """An op needs no second row if it is computed in float32 as a whole, nor a legacy one."""
    rows = list(float16_rows.ROWS)
    for row in sorted(ROWS, key=lambda row: row.legacy):
        dtypes = {entry.array(np.random.default_rng(0), 0).dtype.name for entry in row.inputs}
        if row.refused or "partial_sum" in row.ops or "float32" not in dtypes:
            continue
        if "rnn" in row.ops:  # Its layers save float32 weights.
            continue
        if row.id.endswith("-complex"):  # Paddle has no complex dtype of two halves.
            continue
        if row.id == "sum-dtype":  # Paddle's float16 kernel differs, and has a row of its own.
            continue
        seen = {op for earlier in rows for op in earlier.ops}
        if not all(
            op in seen and (row.legacy or TABLE[op].in_float32) for op in row.ops if op in TABLE
        ):
            rows.append(row)
    return rows


HALF_ROWS = half_rows()


@pytest.mark.parametrize("row", HALF_ROWS, ids=lambda row: row.id)
def test_row_in_half(op_case, rng, row):
    """The weights are inputs here."""
    entries = [*row.inputs, *row.weights.values()]
    half = converted([within_half(entry.array(rng, 0)) for entry in entries], "float32", "float16")
    single = converted(half, "float16", "float32")

    def graph(*tensors):
        count = len(row.inputs)
        return row.graph(*tensors[:count], **dict(zip(row.weights, tensors[count:], strict=True)))

    vars(graph).update(getattr(row.graph, "__dict__", {}))  # A formula, if it has one.
    dynamic = {position: entry.unknown_axes for position, entry in enumerate(row.inputs)}
    case = op_case(graph, single, dynamic=dynamic, legacy=row.legacy)
    expected = converted(case.run_paddle(single), "float32", "float16")
    if row.legacy:
        case = op_case(graph, half, dynamic=dynamic, legacy=True)
    else:
        retype_as_half(case.folder)
    if row.ops == ["ms_deformable_attn"]:
        call_custom_op(case.folder)

    for exported in case.at_opsets(row.opsets or [19]):
        assert set(row.ops) <= {entry.op for entry in exported.result.ops}
        assert_same(run_in_half(exported.model, half), expected)


@pytest.mark.parametrize("op", RANDOM)
def test_random_op_in_half(op_case, op):
    graph, mean, dtype = RANDOM[op]
    case = op_case(graph, [np.float32([0.25, 0.75])])
    retype_as_half(case.folder)

    [drawn] = case.export().run([np.float16([0.25, 0.75])])

    assert (drawn.shape, drawn.dtype) == ((4000,), dtype)
    assert abs(drawn.mean(dtype="float64") - mean) < 0.1  # Six standard errors, or more.


def test_every_op_has_a_row_in_half():
    covered = {op for row in HALF_ROWS for op in row.ops} | set(test_float16_legacy.FORMS)
    covered |= {alias for alias, op in ALIASES.items() if op in covered}
    in_files = {op for op in TABLE if not op.startswith("fused.")}  # Only fusions write these.
    missing = in_files - covered - set(RANDOM) - set(WITHOUT_FLOATS.split())
    assert not missing, " ".join(sorted(missing))
