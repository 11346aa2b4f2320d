import json

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest

import p2o_ext
from onnxbase import DATA, all_nodes, assert_same, normal

SHAPE_OPS = {"Shape", "Size", "Gather", "Slice", "Concat", "Cast", "Unsqueeze", "Range", "Div"}


def graph(image, shift, weight):
    sizes = paddle.shape(image)
    rows = F.conv2d(image, weight * 2).reshape([sizes[0], 2, sizes[2] * sizes[3]])
    return rows + paddle.arange(sizes[2] * sizes[3]).astype("float32"), shift * 2


@pytest.fixture
def feed(rng):
    return [normal(rng, 2, 3, 4, 5), normal(rng, 2)]


@pytest.fixture
def case(op_case, rng, feed):
    weights = {"weight": normal(rng, 2, 3, 1, 1)}
    return op_case(graph, feed, weights=weights, dynamic={0: "NHW", 1: [0]})


def names(values):
    return [value.name for value in values]


@pytest.mark.parametrize("legacy", [False, True])
def test_inputs_and_outputs_keep_their_order_and_weights_are_no_inputs(op_case, rng, legacy):
    feed = [normal(rng, 2), normal(rng, 2), normal(rng, 2)]
    weights = {"w": normal(rng, 2)}
    case = op_case(lambda a, b, c, w: (c - a, b + w, b * 1), feed, weights=weights, legacy=legacy)

    exported = case.export(7)

    exported.assert_matches_paddle(feed)
    assert names(exported.model.graph.input) == names(exported.result.inputs) == ["x0", "x1", "x2"]
    assert names(exported.model.graph.output) == names(exported.result.outputs)


def test_an_output_may_be_an_input_a_weight_or_another_output(op_case, rng):
    x, weight = normal(rng, 2), normal(rng, 2)
    case = op_case(lambda x, w: (x, w, *[x + w] * 2), [x], weights={"w": weight})

    assert_same(case.export(7).run([x]), [x, weight, x + weight, x + weight])


def test_renaming_by_list_and_by_mapping(case, feed):
    exported = case.export(input_names=["x1", "x0"], output_names={"fetch_name_1": "weight"})

    assert names(exported.model.graph.input) == ["x1", "x0"]
    assert names(exported.model.graph.output) == ["fetch_name_0", "weight"]
    got = exported.session.run(["weight"], {"x1": feed[0], "x0": feed[1]})
    np.testing.assert_allclose(got[0], feed[1] * 2)


@pytest.mark.parametrize("opset", [11, 19])
def test_fixed_shapes_leave_no_shape_arithmetic(case, feed, opset):
    exported = case.export(opset, input_shapes={"x0": [2, 3, 4, 5], "x1": [2]})

    exported.assert_matches_paddle(feed)
    assert not SHAPE_OPS & set(exported.onnx_ops)
    assert [output.shape for output in exported.result.outputs] == [(2, 2, 20), (2,)]
    assert "Shape" in case.export(opset).onnx_ops


def test_named_axes_reach_the_outputs(case, feed, rng):
    shapes = {"image": ["batch", 3, None, 5], "x1": ["batch"]}
    exported = case.export(input_names={"x0": "image"}, input_shapes=shapes)

    exported.assert_matches_paddle(feed, [normal(rng, 1, 3, 2, 5), normal(rng, 1)])
    assert exported.result.inputs[0].shape == ("batch", 3, "image_dim2", 5)
    assert [output.shape for output in exported.result.outputs] == [("batch", 2, None), ("batch",)]
    assert exported.model.graph.input[1].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_arithmetic_on_weights_is_folded(op_case, rng):
    def graph(x, a, b):
        return x + ((a - b) * (a + b) / b.exp()).T @ a

    feed, weights = [normal(rng, 3, 3)], {name: normal(rng, 2, 3) for name in "ab"}
    exported = op_case(graph, feed, weights=weights).export(11)

    exported.assert_matches_paddle(feed)
    assert exported.onnx_ops == {"Add": 1}


def test_constants_stay_as_nodes_when_folding_is_off(case, feed):
    folded, unfolded = case.export(), case.export(fold_constants=False)

    unfolded.assert_matches_paddle(feed)
    assert unfolded.onnx_ops["Mul"] == folded.onnx_ops["Mul"] + 1
    assert "weight" in names(unfolded.model.graph.initializer)
    assert names(unfolded.model.graph.input) == ["x0", "x1"]


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("shape", [[None, 3, 9, 7], ["n", None, "h", "w"]])
def test_an_axis_that_the_file_fixes_is_changed_or_freed_with_a_warning(
    op_case, rng, legacy, shape
):
    def pooled(x, weight):
        return F.max_pool2d(F.conv2d(x, weight), 2)

    weights, larger = {"weight": normal(rng, 2, 3, 3, 3)}, [normal(rng, 2, 3, 9, 7)]
    fixed = op_case(pooled, [normal(rng, 2, 3, 4, 4)], weights=weights, legacy=legacy)
    free = op_case(pooled, larger, weights=weights, dynamic="NHW")

    exported = fixed.export(input_shapes={"x0": shape})

    assert_same(exported.run(larger), free.run_paddle(larger))
    [warning] = exported.result.warnings
    assert "the model was saved for [2, 3, 4, 4]" in warning
    assert fixed.export(input_shapes={"x0": [2, None, 4, 4]}).result.warnings == ()


@pytest.mark.parametrize("target", [None, "openvino", "mnn"])
def test_an_input_may_be_given_a_size_of_0(op_case, rng, target):
    feed = [normal(rng, 2, 3), normal(rng, 2, 4)]
    case = op_case(lambda cache, x: paddle.concat([cache, x], 1), feed, dynamic={0: [1]})

    exported = case.export(target=target, input_shapes={"x0": [2, 0]})

    assert list(exported.result.outputs[0].shape) == [2, 4]
    assert_same(exported.run([feed[0][:, :0], feed[1]]), [feed[1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_names": {"image": "a"}}, "Choose from 'x0', 'x1'"),
        ({"output_names": {"out": "a"}}, "Choose from 'fetch_name_0', 'fetch_name_1'"),
        ({"input_names": ["a"]}, "has 2 inputs: 'x0', 'x1'"),
        ({"input_names": {"x0": "x1"}}, "'x1' clashes"),
        ({"output_names": ["a", "x0"]}, "'x0' clashes"),
        ({"input_shapes": {"image": [1]}}, "Choose from 'x0', 'x1'"),
        ({"input_shapes": {"x0": [1, 3, 4]}}, r"contradicts the model's \[any, 3, any, any\]"),
    ],
)
def test_wrong_names_and_shapes_are_refused_with_the_choices(case, options, message):
    with pytest.raises(p2o_ext.ExportError, match=message):
        case.export(**options)


def test_shapes_that_do_not_fit_each_other_are_refused(op_case, rng):
    case = op_case(paddle.add, [normal(rng, 2), normal(rng, 2)], dynamic="all")

    with pytest.raises(p2o_ext.ExportError, match=r"input_shapes: in add at .* do not fit"):
        case.export(input_shapes={"x0": [2], "x1": [3]})


@pytest.mark.parametrize(
    ("version", "node_name"),
    [("3.3", "DeformConv2D/deformable_conv."), ("2.6", "[deform_conv2d_0.w_0]/DeformConv")],
)
def test_nodes_are_named_values_have_shapes_and_metadata_has_the_options(
    tmp_path, version, node_name
):
    file = p2o_ext.export(DATA / f"paddle_{version}", save_file=tmp_path / "m.onnx", clamp_inf=1e4)

    model = onnx.load(file)
    nodes = list(all_nodes(model.graph))
    [deform] = [node for node in nodes if node.op_type == "DeformConv"]
    assert node_name in deform.name
    assert len(set(names(nodes))) == len(nodes)
    typed = (*model.graph.value_info, *model.graph.output)
    shaped = {value.name for value in typed if value.type.tensor_type.HasField("shape")}
    assert shaped >= {name for node in nodes for name in node.output}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert metadata["p2o_ext.paddle_version"] == paddle.__version__
    assert json.loads(metadata["p2o_ext.options"]).items() >= {("opset", 19), ("clamp_inf", 1e4)}


def test_channels_given_last_are_refused(run, tmp_path, file):
    layer = paddle.nn.Sequential(paddle.nn.ReLU(), paddle.nn.Conv2D(3, 2, 3))
    spec = paddle.static.InputSpec([None, 3, None, None], name="x")
    paddle.jit.save(layer, str(tmp_path / "model"), input_spec=[spec])

    status, _, errors = run("export", tmp_path, "-o", file, "--input-shapes", "x=1,640,640,3")

    assert (status, file.exists()) == (1, False)
    assert "channels seem to be last" in errors
    with pytest.raises(p2o_ext.ExportError, match="channels seem to be last"):
        p2o_ext.export(layer, save_file=file, input_spec=[paddle.static.InputSpec([1, 64, 64, 3])])
