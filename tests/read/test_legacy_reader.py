"""What the legacy reader makes of attributes, blocks and damage."""

import shutil
import subprocess
import sys

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from paddle.base.proto import framework_pb2

import p2o_ext
from onnxbase import DATA, assert_same, onnx_ops, open_session
from p2o_ext import limits
from p2o_ext.errors import InternalError
from p2o_ext.read import legacy
from p2o_ext.read.legacy.rewrites import REWRITES
from p2o_ext.read.legacy.spellings import spellings
from read.legacy_files import File, weight_bytes

X = np.float32([[-2, 0.5, 3]])


def one_op(folder, kind, inputs=None, outputs=None, version=2_006_002, sizes=(1, 3), **attributes):
    file = File(version)
    file.top.declare("x y other", sizes)
    file.top.op(kind, inputs or {"X": "x"}, outputs or {"Out": "y"}, **attributes)
    return file.save(folder, "x", "y")


def run(folder, **feed):
    exported = p2o_ext.export(folder, 13)
    return open_session(exported.path).run(None, feed), exported


def test_the_table_and_the_rewrites_name_each_other():
    assert {spelling.rewrite for spelling in spellings().values()} - {""} == set(REWRITES)


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "reason"),
    [
        ("relu", None, {"novel": 2}, "'novel' is 2"),
        ("relu", None, {"fuse_activation": "tanh"}, "'fuse_activation' is 'tanh'"),
        ("relu", {"X": "x", "Residual": "x"}, {}, "input 'Residual' is not known"),
        ("leaky_relu", None, {"alpha": "small"}, "'alpha' is 'small'"),
        ("transpose2", None, {}, "attribute axis is absent"),
        ("cast", None, {"out_dtype": 99}, "'dtype' is 99"),
        ("matmul", {"X": "x", "Y": "x"}, {"head_number": 2}, "'head_number' is 2"),
        ("fc", {"Input": "x", "W": "x"}, {"activation_type": "gelu"}, "'activation_type'"),
        ("fill_constant", {"ShapeTensor": ""}, {"str_value": "many"}, "'str_value' is 'many'"),
        ("sequence_pool", None, {"pooltype": "SUM"}, "LoD sequences"),
        ("lod_reset", None, {}, "LoD sequences"),
        ("fake_quantize_range_abs_max", {"X": "x", "InScale": "x"}, {}, "saved for training"),
        ("acme_unknown", None, {}, "register_mapper"),
    ],
)
def test_what_is_not_understood_is_a_blocker(tmp_path, kind, inputs, attributes, reason):
    [blocker] = p2o_ext.inspect(one_op(tmp_path, kind, inputs, **attributes)).blockers

    assert blocker.op == kind
    assert blocker.place.endswith("[y]")
    assert reason in blocker.reason


def test_an_output_that_is_not_converted_blocks_only_when_it_is_read(tmp_path):
    one_op(tmp_path, "reshape2", outputs={"Out": "y", "XShape": "other"}, shape=[3])
    assert not p2o_ext.inspect(tmp_path).blockers

    one_op(tmp_path, "squeeze2", outputs={"Out": "other", "XShape": "y"})
    [blocker] = p2o_ext.inspect(tmp_path).blockers
    assert "reads its output 'XShape'" in blocker.reason


def test_a_variable_that_nothing_writes(tmp_path):
    with pytest.raises(p2o_ext.ExportError, match="reads 'other', and no op has written"):
        p2o_ext.export(one_op(tmp_path, "relu", {"X": "other"}))


@pytest.mark.parametrize(
    ("version", "beta", "warnings"), [(1_008_005, 2, 0), (0, 2, 0), (2_006_002, 1, 0), (None, 1, 1)]
)
def test_swish_follows_the_paddle_that_saved_it(tmp_path, version, beta, warnings):
    got, exported = run(one_op(tmp_path, "swish", version=version, beta=2.0), x=X)

    assert_same(got, [X / (1 + np.exp(-beta * X))])
    assert len(exported.warnings) == warnings


@pytest.mark.parametrize(("version", "kept"), [(2_006_002, 0), (3_003_001, 0.5)])
def test_hardshrink_at_its_threshold(tmp_path, version, kept):
    got, _ = run(one_op(tmp_path, "hard_shrink", version=version), x=X)

    assert_same(got, [np.float32([[-2, kept, 3]])])


def backward_slice(folder, version, size, start, end, step):
    bounds = {"axes": [0], "starts": [start], "ends": [end], "strides": [step]}
    return one_op(folder, "strided_slice", {"Input": "x"}, version=version, sizes=[size], **bounds)


@pytest.mark.parametrize("size", [6, -1])
@pytest.mark.parametrize(
    ("bounds", "selected"),
    [
        ((5, -1, -2), [4, 2, 0]),
        ((5, 0, -2), [5, 3, 1]),
        ((-1, -7, -2), [4, 2, 0]),
        ((-1, -5, -3), [5, 2]),
        ((4, 1, -2), [4, 2]),
        ((9, 1, -3), [5, 2]),
        ((9, -1, -4), [4, 0]),
    ],
)
def test_paddle_1_counts_backward_steps_from_the_end(tmp_path, size, bounds, selected):
    """The results are those of Paddle 1.8.5."""
    folder = backward_slice(tmp_path, 1_008_005, size, *bounds)

    got, exported = run(folder, x=np.arange(6, dtype="float32"))

    assert_same(got, [np.float32(selected)])
    assert not exported.warnings


def test_a_backward_step_of_an_unknown_paddle_converts_where_all_agree(tmp_path):
    x = np.arange(6, dtype="float32")

    assert_same(run(backward_slice(tmp_path, 0, -1, -1, -1, -2), x=x[:5])[0], [x[4::-2]])
    with pytest.raises(Fail, match="cannot be reshaped"):
        run(tmp_path, x=x)
    with pytest.raises(p2o_ext.ExportError, match="save it again"):
        run(backward_slice(tmp_path, 0, 6, -1, -1, -2), x=x)


def test_a_value_has_its_variables_name_unless_it_is_overwritten(tmp_path):
    file = File()
    file.top.declare("x y", [3])
    file.top.op("relu", {"X": "x"}, {"Out": "y"})
    file.top.op("exp", {"X": "y"}, {"Out": "y"})

    model = legacy.read(file.save(tmp_path, "x", "y") / "model.pdmodel", lambda name: None)

    found = [(op.label, op.results[0].name) for op in model.program.body.ops]
    assert found == [("relu.1[y]", ""), ("exp.2[y]", "y")]


def test_a_weight_may_have_a_lod(tmp_path):
    file, weight = File(), np.float32([1, 2, 4])
    file.top.declare("x y", [1, 3])
    file.top.declare("w", [3], persistable=True)
    file.top.op("elementwise_mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    (tmp_path / "model.pdiparams").write_bytes(weight_bytes(weight, lod=[[0, 1, 3]]))

    assert_same(run(file.save(tmp_path, "x", "y"), x=X)[0], [X * weight])


def counting_loop(file):
    """The body of a loop that runs `n` times. It has the counter `i`."""
    top, body = file.top, file.block()
    top.declare("n i", [1], "int64")
    top.declare("go", [1], "bool")
    top.op("fill_constant", {}, {"Out": "i"}, shape=[1], dtype=3)
    top.op("less_than", {"X": "i", "Y": "n"}, {"Out": "go"})
    top.op("while", {"Condition": "go"}, {}, sub_block=body)
    body.op("increment", {"X": "i"}, {"Out": "i"})
    body.op("less_than", {"X": "i", "Y": "n"}, {"Out": "go"})
    return body


def test_the_variables_of_a_loops_body_are_new_in_each_round_and_hide_outer_ones(tmp_path):
    file = File()
    file.top.declare("x", [1, 3])
    file.top.declare("length", [1], "int64")
    body = counting_loop(file)
    body.declare("x", [1], "int64")
    body.declare("items", [1], "int64", array=True)
    body.op("lod_array_length", {"X": "items"}, {"Out": "x"})
    body.op("write_to_array", {"X": "i", "I": "x"}, {"Out": "items"})
    body.op("lod_array_length", {"X": "items"}, {"Out": "length"})

    got, _ = run(file.save(tmp_path, "x n", "x length i"), x=X, n=np.int64([3]))

    assert_same(got, [X, np.int64([1]), np.int64([3])])


def test_an_input_that_a_loop_assigns_to_is_declared_with_a_later_shape(tmp_path):
    file = File()
    file.top.declare("x", [2, 3])
    body = counting_loop(file)
    body.declare("longer", [2, 3])
    body.op("concat", {"X": "x x"}, {"Out": "longer"})
    body.op("assign", {"X": "longer"}, {"Out": "x"})

    got, exported = run(file.save(tmp_path, "x n", "x"), x=X, n=np.int64([2]))

    assert_same(got, [np.tile(X, (4, 1))])
    assert not any(isinstance(size, int) for size in exported.inputs[0].shape)


@pytest.mark.parametrize("apart", [False, True])
def test_the_pieces_of_a_cond_whether_or_not_other_ops_lie_between(tmp_path, apart):
    file = File()
    top = file.top
    top.declare("x a b y", [1, 3])
    top.declare("flag negated", [1], "bool")
    top.declare("mask", [1], "int32")
    top.op("logical_not", {"X": "flag"}, {"Out": "negated"})
    for condition, kind, result in (("flag", "relu", "a"), ("negated", "abs", "b")):
        body = file.block()
        body.op(kind, {"X": "x"}, {"Out": result})
        top.op(
            "conditional_block", {"Cond": condition}, {}, sub_block=body, is_scalar_condition=True
        )
        if apart:
            top.op("scale", {"X": "x"}, {"Out": "x"}, scale=2.0)
    top.op("cast", {"X": "flag"}, {"Out": "mask"}, out_dtype=2)
    top.op("select_input", {"X": "b a", "Mask": "mask"}, {"Out": "y"})
    file.save(tmp_path, "x flag", "y")

    for flag, expected in ((True, np.maximum(X, 0)), (False, np.abs(X) * (1 + apart))):
        got, exported = run(tmp_path, x=X, flag=np.array([flag]))
        assert_same(got, [expected])
    assert onnx_ops(exported.path)["If"] == (3 if apart else 1)


@pytest.mark.parametrize(
    ("index", "cause"), [(0, "block 0 is the body of two ops"), (7, "block 7 is missing")]
)
def test_damaged_blocks(tmp_path, index, cause):
    file = File()
    counting_loop(file)
    file.top.message.ops[-1].attrs[0].block_idx = index

    with pytest.raises(p2o_ext.ExportError, match=f"is damaged or truncated: {cause}"):
        p2o_ext.export(file.save(tmp_path, "n", "i"))


def test_a_training_program_is_not_called_damaged(tmp_path):
    file = File()
    counting_loop(file)

    with pytest.raises(p2o_ext.ExportError, match="has no outputs, so it is not an inference"):
        p2o_ext.export(file.save(tmp_path, "", ""))


def test_the_limits(tmp_path, monkeypatch):
    file = File()
    block = file.top
    block.declare("go", [1], "bool")
    for _ in range(limits.NESTING + 1):
        outer, block = block, file.block()
        outer.op("while", {"Condition": "go"}, {}, sub_block=block)
    file.save(tmp_path, "go", "go")

    with pytest.raises(p2o_ext.ExportError, match="nests deeper than the limit"):
        p2o_ext.export(tmp_path)
    monkeypatch.setattr(limits, "OPS", 20)
    with pytest.raises(p2o_ext.ExportError, match="more ops than the limit of 20"):
        p2o_ext.export(tmp_path)


@pytest.mark.parametrize(
    ("draw", "mean", "spread"),
    [
        (lambda shape: paddle.uniform(shape, min=2, max=5), 3.5, 0.866),
        (lambda shape: paddle.normal(3.0, 0.5, shape), 3, 0.5),
        (lambda shape: paddle.randint(1, 5, shape), 2.5, 1.118),
        (lambda shape: paddle.bernoulli(paddle.full(shape, 0.25)), 0.25, 0.433),
    ],
)
def test_random_ops_keep_their_distribution(op_case, draw, mean, spread):
    feed = [np.zeros((200, 100), "float32")]
    case = op_case(lambda x: draw(paddle.shape(x)), feed, dynamic="all", legacy=True)

    [got], [expected] = case.export(13).run(feed), case.run_paddle(feed)

    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose([got.mean(), got.std()], [mean, spread], atol=0.05)


def test_an_export_needs_neither_paddle_nor_another_process(tmp_path):
    script = (
        "import sys\n"
        "sys.modules.update(paddle=None, paddle2onnx=None)\n"
        "import p2o_ext\n"
        "started = []\n"
        "sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and started.append(event))\n"
        "p2o_ext.export(sys.argv[1], 11, save_file=sys.argv[2])\n"
        "assert not started"
    )
    file = tmp_path / "model.onnx"

    subprocess.run([sys.executable, "-c", script, DATA / "paddle_2.6", file], check=True)

    assert (
        file.read_bytes()
        == p2o_ext.export(
            DATA / "paddle_2.6", 11, save_file=tmp_path / "again.onnx"
        ).path.read_bytes()
    )


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4), min_size=1, max_size=8), st.booleans())
def test_variables_hold_what_was_last_written_on_the_path_taken(tmp_path_factory, steps, flag):
    """Each step is `target = left - right`: always, if the flag is set, or if it is not."""
    file = File()
    file.top.declare("v0 v1 v2", [1])
    file.top.declare("on off", [1], "bool")
    feed = {f"v{i}": np.float32([10**i]) for i in range(3)}
    values = dict(feed)
    for when, target, left, right in steps:
        block = file.block() if when else file.top
        if when:
            file.top.op("logical_not", {"X": "on"}, {"Out": "off"})
            condition = {"Cond": "on" if when == 1 else "off"}
            file.top.op(
                "conditional_block", condition, {}, sub_block=block, is_scalar_condition=True
            )
        block.op("elementwise_sub", {"X": f"v{left}", "Y": f"v{right}"}, {"Out": f"v{target}"})
        if when in (0, 1 if flag else 2):
            values[f"v{target}"] = values[f"v{left}"] - values[f"v{right}"]

    got, _ = run(
        file.save(tmp_path_factory.mktemp("steps"), "v0 v1 v2 on", "v0 v1 v2"),
        **feed,
        on=np.array([flag]),
    )

    assert_same(got, list(values.values()))


def _damage(program, random):
    block = random.choice(program.blocks)
    op, names = random.choice(block.ops), [var.name for var in program.blocks[0].vars]
    slot = random.choice([*op.inputs, *op.outputs])
    kind = random.choice(["type", "variables", "attribute", "absent", "declaration"])
    if kind == "type":
        op.type = random.choice([*sorted(spellings()), "while", "feed", "fetch", "if"])
    elif kind == "variables":
        slot.arguments[:] = random.sample(names, random.randrange(3))
    elif kind == "attribute" and op.attrs:
        attribute = random.choice(op.attrs)
        attribute.type, attribute.i = random.randrange(18), random.choice([-7, 0, 2**31 - 1])
    elif kind == "absent":
        del op.attrs[:]
    elif block.vars:
        random.choice(block.vars).type.type = random.choice([7, 13, 17])


@pytest.mark.parametrize("case", ["paddle2_numbers", "control_flow.append_in_both_branches.legacy"])
def test_damaged_fields_are_never_taken_for_a_bug(tmp_path, case):
    file = shutil.copytree(DATA / case, tmp_path / "model") / "model.pdmodel"
    original = file.read_bytes()

    @settings(max_examples=60)
    @given(st.randoms(use_true_random=True))
    def check(random):
        program = framework_pb2.ProgramDesc.FromString(original)
        _damage(program, random)
        file.write_bytes(program.SerializeToString())
        try:
            p2o_ext.export(file, 11)
        except p2o_ext.ExportError as error:
            assert not isinstance(error, InternalError), error

    check()
