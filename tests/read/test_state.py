"""Weights that are no parameters, and weights that a run overwrites."""

import numpy as np
import paddle
import pytest

import p2o_ext
from onnxbase import assert_same, normal, open_session

X, W = np.float32([1, 2, 3]), np.float32([4, 5, 6])


def test_a_persistable_value_is_a_weight(op_case, rng):
    def graph(x, w):
        start = paddle.nn.initializer.Assign(W)
        value = paddle.pir.core.create_persistable_value("float32", [3], "kept", initializer=start)
        return x * value + w

    exported = op_case(graph, [X], weights={"w": X}).export()

    assert [entry.name for entry in exported.result.inputs] == ["x0"]
    assert_same(open_session(exported.path).run(None, {"x0": X}), [X * W + X])
    assert p2o_ext.verify(exported.case.folder, exported.path, {"x0": normal(rng, 3)}).ok


def running_sum(x, w):
    return paddle.assign(w + x, w) * 2


def overwritten_before_it_is_read(x, w):
    return paddle.assign(x + 1, w) * 2


def with_a_constant_element(x, w):
    return paddle.concat([paddle.static.setitem(w, 0, 7), x])


@pytest.mark.parametrize("legacy", [False, True])
def test_state_from_run_to_run_is_refused(op_case, legacy):
    case = op_case(running_sum, [X], weights={"w": W}, legacy=legacy)

    with pytest.raises(p2o_ext.ExportError, match=r"overwrites its weight 'w'.*as an input"):
        case.export()


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("graph", [overwritten_before_it_is_read, with_a_constant_element])
def test_a_write_that_no_later_run_sees_converts(op_case, graph, legacy):
    exported = op_case(graph, [X], weights={"w": W}, legacy=legacy).export()

    exported.assert_matches_paddle([X], [X * 3])
    assert not exported.result.warnings
