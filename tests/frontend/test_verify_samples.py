"""verify over many samples, on pictures, and on inputs for which a model shows nothing."""

import tracemalloc

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest
from PIL import Image

import p2o_ext
from onnxbase import normal
from p2o_ext.cli import main, report
from p2o_ext.results import Export, Precision
from p2o_ext.verification import describe, runtime, tally
from verifying import rule, warm_workers  # noqa: F401

STEPS = [
    {"ResizeImage": {"size": [24, 16]}},
    {"NormalizeImage": {"mean": [0.5] * 3, "std": [0.5] * 3, "scale": 1 / 255, "order": "hwc"}},
    {"ToCHWImage": None},
]


def tanh_wrong_above(limit):
    return rule("tanh", lambda g, x: g.op("Tanh", x) + g.op("Relu", x - limit))


def feeds(*peaks):
    return [{"x0": np.float32([0.5, -1, peak])} for peak in peaks]


@pytest.fixture
def chain(op_case, rng):
    return op_case(lambda x: (x.tanh().sin(), x.cos()), [normal(rng, 3)])


def test_the_worst_sample_is_named_and_searched(chain, tmp_path):
    for number, feed in enumerate(feeds(1, 2.25, 1, 3, 2.5, 0)):
        np.savez(tmp_path / f"{number}.npz", **feed)
    right = p2o_ext.verify(chain.folder, chain.export().path, tmp_path)
    assert (right.ok, right.samples, right.generated_inputs) == (True, 6, False)

    with tanh_wrong_above(2):
        result = p2o_ext.verify(chain.folder, chain.export().path, tmp_path)

    assert [output.verdict for output in result.outputs] == ["differs", "matches"]
    assert (result.worst_sample, result.first_divergence.op) == (str(tmp_path / "4.npz"), "tanh")
    assert result.first_divergence.error == pytest.approx(0.5, rel=1e-4)
    assert "differs on 3 of 6 samples" in describe(result)


def test_an_export_verifies_on_its_samples_even_from_a_generator(chain):
    assert not chain.export(verify=True, samples=iter(feeds(1, 9))).result.warnings
    with tanh_wrong_above(8):
        chain.export(verify=True)
        with pytest.raises(p2o_ext.ExportError, match="The worst sample is sample 1"):
            chain.export(verify=True, samples=iter(feeds(1, 9)))


def test_recorded_results_go_with_one_sample(chain):
    with pytest.raises(p2o_ext.ExportError, match="and only that one"):
        p2o_ext.verify(chain.folder, chain.export().path, feeds(1, 2), expected=[0, 0])


def test_a_sample_that_cannot_run_is_named(op_case, rng):
    case = op_case(lambda x: x.reshape([-1, 2]), [normal(rng, 4)], dynamic="all")
    with pytest.raises(p2o_ext.ExportError, match="This is in sample 1"):
        p2o_ext.verify(case.folder, case.export().path, [{"x0": np.ones(n)} for n in (2, 3)])


def test_a_larger_innocent_difference_hides_no_bug(op_case, monkeypatch):
    case = op_case(lambda x: (x / 3 * 3).floor() * 9 + x.tanh(), [np.float32([0, 0, 0])])
    tipped, wrong, plain = feeds(1 - 1e-7, 5.5, 1.5)

    def rounding_up(g, x, scale, **_):  # Right, but for the last digits.
        return x * scale * np.float32(1 + 2e-7)

    def verified(*samples):
        with rule("scale", rounding_up), tanh_wrong_above(5):
            return p2o_ext.verify(case.folder, case.export(fuse=False).path, samples)

    tipped["x0"][1] = wrong["x0"][1] = plain["x0"][1] = -0.5
    assert verified(tipped).verdict == "cannot tell"
    assert "1 of 3 samples show nothing or cannot be" in describe(verified(tipped, plain, plain))
    result = verified(tipped, wrong, plain)
    assert (result.worst_sample, result.first_divergence.op) == ("sample 1", "tanh")
    monkeypatch.setattr(tally, "_MOST_SUSPECTS", 1)
    assert verified(tipped, wrong, plain, plain).verdict == "cannot tell"


def test_each_side_loads_once_and_memory_does_not_grow(op_case, rng, tmp_path, monkeypatch):
    case = op_case(lambda x, w: x.tanh() * w, [normal(rng, 20_000)], weights={"w": normal(rng, 1)})
    file, adapter, loads = case.export().path, tmp_path / "adapter.py", tmp_path / "loads"
    adapter.write_text(
        "import runpy\n"
        "def load(*arguments):\n"
        f"    with open({str(loads)!r}, 'a') as file: file.write('.')\n"
        f"    return runpy.run_path({str(runtime.ONNXRUNTIME.adapter)!r})['load'](*arguments)\n"
    )
    monkeypatch.setattr(runtime.Runtime, "adapter", adapter)
    weights, add = case.folder / "model.pdiparams", tally.Tally.add

    def add_and_hide_weights(self, comparison):  # Paddle would fail if it loaded them again.
        weights.write_bytes(b"")
        add(self, comparison)

    def peak(count):
        contents = weights.read_bytes()
        tracemalloc.start()
        try:
            assert p2o_ext.verify(case.folder, file, ({"x0": x} for _ in range(count))).ok
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            weights.write_bytes(contents)

    monkeypatch.setattr(tally.Tally, "add", add_and_hide_weights)
    x = normal(rng, 20_000)
    few = peak(5)
    assert peak(50) < few + 5 * x.nbytes
    assert loads.read_text() == ".."


@pytest.fixture
def classifier(op_case, rng):
    weights = {"w": normal(rng, 4, 3, 3, 3) / 5}
    x = normal(rng, 1, 3, 16, 24)
    return op_case(lambda x, w: F.conv2d(x, w).tanh(), [x], weights=weights, dynamic="N")


@pytest.fixture
def photos(tmp_path, rng):
    folder = tmp_path / "photos"
    folder.mkdir()
    for name, size in {"a.png": (30, 41), "b.jpg": (57, 20)}.items():
        Image.fromarray(rng.integers(0, 256, (*size, 3), "uint8")).save(folder / name)
    return folder


@pytest.mark.parametrize("with_samples", [False, True])
def test_a_file_with_its_own_preprocessing(classifier, photos, with_samples):
    samples = photos if with_samples else None
    file = classifier.export(preprocess=STEPS, verify=True, samples=samples).path
    result = p2o_ext.verify(classifier.folder, file, samples)
    assert (result.ok, result.samples) == (True, 1 + with_samples)

    with tanh_wrong_above(0):
        file = classifier.export(preprocess=STEPS).path
    assert p2o_ext.verify(classifier.folder, file, samples).first_divergence.op == "tanh"


def test_damaged_preprocessing_does_not_pass(classifier):
    exported = classifier.export(preprocess=STEPS)
    [conv] = [node for node in exported.model.graph.node if node.op_type == "Conv"]
    position = list(exported.model.graph.node).index(conv)
    exported.model.graph.node.insert(position, onnx.helper.make_node("Neg", conv.input[:1], ["n"]))
    exported.model.graph.node[position + 1].input[0] = "n"
    onnx.save(exported.model, exported.path)
    assert p2o_ext.verify(classifier.folder, exported.path).verdict == "differs"


def test_a_live_layer_with_preprocessing(file, photos):
    layer, spec = paddle.nn.Conv2D(3, 2, 3), paddle.static.InputSpec([None, 3, 16, 24])
    p2o_ext.export(layer, input_spec=spec, preprocess=STEPS, save_file=file, verify=photos)
    result = p2o_ext.verify(layer, file, photos)
    assert (result.ok, result.reference) == (True, "the live Layer")


def edges(x):
    """Like a text detector: it answers only to sharp strokes."""
    return F.sigmoid(((x[..., 1:] - x[..., :-1]).abs() - 1) * 30)


def test_other_inputs_are_tried_until_an_output_shows_something(op_case, rng):
    case = op_case(edges, [normal(rng, 1, 3, 100, 100)])
    assert p2o_ext.verify(case.folder, case.export().path).ok
    with rule("sigmoid", lambda g, x: g.op("Sigmoid", g.op("Min", x, np.float32(-5)))):
        assert p2o_ext.verify(case.folder, case.export().path).verdict == "differs"


def test_blank_outputs_verify_nothing(op_case, rng, file, capsys):
    case = op_case(lambda x: F.sigmoid(x.tanh() - 10), [normal(rng, 2, 9)])

    assert main(["export", str(case.folder), "-o", str(file), "--verify"]) == 0

    out, err = capsys.readouterr()
    assert ("(opset 19, not verified)" in out, "blank on all generated" in err) == (True, True)
    assert p2o_ext.verify(case.folder, file, {"x0": normal(rng, 2, 9)}).verdict == "cannot tell"
    assert p2o_ext.verify(case.folder, file, atol=0).ok


def test_one_sample_that_shows_something_is_enough(op_case, rng):
    case = op_case(F.relu, [normal(rng, 3)])
    blank = {"x0": -np.ones(3)}
    result = p2o_ext.verify(case.folder, case.export().path, [blank, blank, *feeds(1)])
    assert (result.ok, result.worst_sample) == (True, "sample 2")


def test_the_command_reports_what_precision_has_cost(tmp_path):
    file = tmp_path / "m.onnx"
    file.write_bytes(bytes(1_250_000))
    kept = {f"conv2d.{i}": "it does the most harm" for i in range(5)} | {"fc\x1b": "it is slower"}

    text = report.exported(Export(file, 19, (), (), (), (), Precision(0.00812, 0.01, 33, kept)))

    assert text.splitlines()[2:] == [
        "Size: 1.25 MB. Error against float32: 0.00812 on 33 samples, with a tolerance of 0.01.",
        "Left in float32:",
        "  it does the most harm (5): conv2d.0, conv2d.1, conv2d.2 and 2 more",
        r"  it is slower (1): fc\x1b",
    ]
