import numpy as np
import paddle
import pytest
from paddle.static.nn import cond, while_loop

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results, assert_same, normal, onnx_ops, open_session

OPSETS = (11, 13, 16, 21)
both_formats = pytest.mark.parametrize("legacy", [False, True], ids=["pir", "legacy"])


def counter():
    return paddle.zeros([1], "int64")


def feeds(rng, *counts):
    return [[normal(rng, 2 + count, 3), np.int64([count])] for count in counts]


def test_branches_capture_outer_values_and_differ_in_shape(op_case, rng):
    def graph(x, n, weight):
        scaled = x * 2
        return cond(n > 1, lambda: (scaled @ weight, x), lambda: (x[:1], scaled + 1))

    given = feeds(rng, 0, 3)
    case = op_case(graph, given[0], weights={"weight": normal(rng, 3, 3)}, dynamic={0: [0]})

    for exported in case.at_opsets(OPSETS):
        exported.assert_matches_paddle(*given)
        assert exported.onnx_ops["If"] == 1


@both_formats
def test_a_loop_runs_zero_or_more_times(op_case, rng, legacy):
    def graph(x, n):
        def step(i, y):
            return [i + 1, y * 0.5 + x - y.mean()]

        return while_loop(lambda i, y: i < n, step, [counter(), x * 3])

    given = feeds(rng, 0, 1, 4)
    case = op_case(graph, given[0], dynamic={0: [0]}, legacy=legacy)

    for exported in case.at_opsets(OPSETS):
        exported.assert_matches_paddle(*given)
        assert exported.onnx_ops["Loop"] == 1


def test_loops_and_branches_nest(op_case, rng):
    def graph(x, n):
        def outer(i, total):
            def inner(j, y):
                return [j + 1, cond(y.sum() > 0, lambda: y - x * x, lambda: y + 1.5)]

            return [i + 1, total + while_loop(lambda j, y: j < i, inner, [counter(), total * 1])[1]]

        return while_loop(lambda i, total: i < n, outer, [counter(), x * 1])[1]

    given = feeds(rng, 0, 2, 4)
    case = op_case(graph, given[0], dynamic={0: [0]})

    for exported in case.at_opsets(OPSETS):
        exported.assert_matches_paddle(*given)
        assert (exported.onnx_ops["Loop"], exported.onnx_ops["If"]) == (2, 1)


def test_a_loop_variable_that_grows_is_not_taken_to_keep_its_first_shape(op_case, rng):
    def graph(x, n):
        def step(i, rows):
            return [i + 1, paddle.concat([rows, x * paddle.shape(rows)[0].astype("float32")])]

        rows = while_loop(lambda i, rows: i < n, step, [counter(), x[:1] * 1])[1]
        return rows, paddle.shape(rows)

    given = [[normal(rng, 2, 3), np.int64([count])] for count in (0, 1, 3)]
    case = op_case(graph, given[0], dynamic={0: [0]})

    case.assert_matches_paddle(*given, opsets=[11, 19])
    case.assert_matches_paddle(*given, opsets=[11, 19], input_shapes={"x0": [2, 3]})


def test_empty_tensors_pass_through(op_case, rng):
    def graph(x, n):
        y = cond(n > 1, lambda: x + 1, lambda: x[:0] * 2)
        return while_loop(lambda i, y: i < n, lambda i, y: [i + 1, y * 2], [counter(), y])[1]

    emptied, full = feeds(rng, 1, 2)
    for exported in op_case(graph, full, dynamic={0: [0]}).at_opsets(OPSETS):
        exported.assert_matches_paddle(full)
        for feed in (emptied, [normal(rng, 0, 3), np.int64([2])]):  # Paddle's loop fails on these.
            assert_same(exported.run(feed), [np.zeros((0, 3), "float32")])


@both_formats
def test_an_outer_value_that_a_loop_overwrites_is_seen_after_it(op_case, rng, legacy):
    def graph(x, n):
        total = x * 0

        def step(i):
            paddle.assign(total + x, total)
            return [i + 1]

        [steps] = while_loop(lambda i: i < n, step, [counter()])
        return total * 2, steps

    given = feeds(rng, 0, 3)
    case = op_case(graph, given[0], dynamic={0: [0]}, legacy=legacy)

    case.assert_matches_paddle(*given, opsets=[11, 19])
    np.testing.assert_allclose(case.run_paddle(given[1])[0], given[1][0] * 6, rtol=1e-5)


def test_a_condition_that_input_shapes_decide_leaves_no_branch(op_case, rng):
    def graph(x):
        return cond(paddle.shape(x)[0] > 2, lambda: x + 1, lambda: x * 2)

    feed = [normal(rng, 3, 2)]
    exported = op_case(graph, feed, dynamic=[0]).export(7, input_shapes={"x0": [3, 2]})

    exported.assert_matches_paddle(feed)
    assert exported.onnx_ops == {"Add": 1}


def test_python_control_flow_with_variables_that_start_undefined(tmp_path, rng):
    class Net(paddle.nn.Layer):
        def forward(self, x):
            rows, last = [], x[0]
            for i in range(paddle.shape(x)[0]):
                row = x[i]
                last = row * 2 if row.sum() > 0 else row - last
                rows.append(last)
            x[0] = last
            return paddle.stack(rows), x

    spec = [paddle.static.InputSpec([None, 3], "float32", "x")]
    file = p2o_ext.export(Net(), 11, input_spec=spec, save_file=tmp_path / "net.onnx")

    for x in (normal(rng, 2, 3), normal(rng, 6, 3)):
        expected = [y.numpy() for y in Net()(paddle.to_tensor(x))]
        assert_same(open_session(file.path).run(None, {"x": x}), expected)


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize(
    ("name", "branches", "loops"),
    [
        ("control_flow.branch", 1, 0),
        ("control_flow.branch_in_loop", 1, 1),
        ("control_flow.fill_list", 0, 1),
        ("deform_conv2d.in_while", 0, 1),
    ],
)
def test_models_saved_by_paddle_2(tmp_path, name, branches, loops, opset):
    case = DATA / f"{name}.legacy"
    file = p2o_ext.export(case, opset, save_file=tmp_path / "model.onnx")

    assert_matches_saved_results(file.path, case)
    assert (onnx_ops(file.path)["If"], onnx_ops(file.path)["Loop"]) == (branches, loops)


@pytest.mark.parametrize(
    "name", ["append_in_one_branch", "append_in_both_branches", "overwrite_in_branch"]
)
def test_paddle_2_branches_that_change_outer_values(tmp_path, name):
    case = DATA / f"control_flow.{name}.legacy"

    assert_matches_saved_results(p2o_ext.export(case, 11, save_file=tmp_path / "m.onnx").path, case)


def test_an_array_that_a_loop_fills_names_its_lowest_opset():
    blockers = p2o_ext.inspect(DATA / "control_flow.fill_list.pir", 9).blockers

    assert {blocker.lowest_opset for blocker in blockers} == {11}
    assert any("tensor array whose length varies" in blocker.reason for blocker in blockers)


def test_control_flow_is_refused_below_opset_11_and_where_ruled_out(tmp_path):
    case, file = DATA / "control_flow.branch_in_loop.legacy", tmp_path / "model.onnx"

    with pytest.raises(
        p2o_ext.ExportError, match=r"(?s)Export it at opset 11 or higher.*while at "
    ):
        p2o_ext.export(case, 9, save_file=file)
    with pytest.raises(
        p2o_ext.ExportError, match=r"while at .*ONNX Loop, which `without`.*No opset"
    ):
        p2o_ext.export(case, 19, save_file=file, without=["Loop"])
