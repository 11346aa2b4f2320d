"""A custom op may have the name of one of Paddle's."""

import numpy as np
import paddle.nn.functional as F
import pytest

import p2o_ext
from onnxbase import assert_same, open_session
from ops.formulas import custom_op
from read.legacy_files import File

X = np.float32([-2, 0.5, 3])


@pytest.fixture
def negate():
    """Registers a rule that negates, for the length of one test."""
    rules = []
    yield lambda op: rules.append(p2o_ext.register_mapper(op)(lambda g, x: g.op("Neg", x)))
    for rule in rules:
        rule.remove()


def beside_relu(op_case, name):
    graph = custom_op(name, lambda x: [-x, np.maximum(x, 0)])

    def both(x):
        return graph(x).reshape([-1]), F.relu(x)

    vars(both).update(vars(graph))
    return op_case(both, [X])


@pytest.mark.parametrize(
    "name", ["relu", "relu_", "while", "yield", "data", "complex", "array_pop"]
)
def test_it_needs_a_rule_and_gets_it(op_case, negate, name):
    case = beside_relu(op_case, name)

    with pytest.raises(p2o_ext.ExportError, match=rf"(?s){name}.*register_mapper"):
        case.export()
    negate(f"custom_op.{name}")
    exported = case.export()

    exported.assert_matches_paddle([X])
    assert not exported.result.warnings


def test_a_rule_of_the_bare_name_is_for_the_custom_op_alone(op_case, negate):
    negate("relu")

    exported = beside_relu(op_case, "relu").export()

    exported.assert_matches_paddle([X])
    assert not exported.result.warnings
    assert {x.source for x in exported.result.ops if x.op == "relu"} == {"table", "user"}


def test_a_rule_for_paddles_op_does_not_serve(op_case, negate):
    negate("pd_op.relu")

    with pytest.raises(p2o_ext.ExportError, match=r"custom_op\.relu"):
        beside_relu(op_case, "relu").export()


@pytest.mark.parametrize("name", ["hardswish", "median", "if"])
def test_in_a_legacy_file_where_paddle_2_had_no_such_op(tmp_path, negate, name):
    file = File()
    file.top.declare("x y", [3])
    file.top.op(name, {"x": "x"}, {"out": "y"})
    file.save(tmp_path, "x", "y")

    with pytest.raises(p2o_ext.ExportError, match="register_mapper"):
        p2o_ext.export(tmp_path)
    negate(f"custom_op.{name}")

    assert_same(open_session(p2o_ext.export(tmp_path).path).run(None, {"x": X}), [-X])
