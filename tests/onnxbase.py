"""The harness of the per-op tests: save a Paddle graph, export it, and compare with Paddle.

def test_relu(op_case, rng):
    case = op_case(F.relu, [normal(rng, 2, 3)], dynamic="all")
    for exported in case.at_opsets():
        exported.assert_matches_paddle([normal(rng, 2, 3)], [normal(rng, 1, 5)])
        assert exported.onnx_ops == {"Relu": 1}
"""

import contextlib
import functools
import itertools
import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import paddle

import p2o_ext
from p2o_ext.targets.profile import find_profile

#: The newest that both onnx and onnxruntime know.
NEWEST_OPSET = find_profile(f"onnxruntime-{ort.__version__}").opsets[-1]
ALL_OPSETS = range(7, NEWEST_OPSET + 1)
#: One opset from each stretch over which the builder's spelling stays the same.
KEY_OPSETS = (7, 9, 10, 11, 13, 16, 18, 19, 21)
DATA = Path(__file__).with_name("data")

_TOLERANCE = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-9}


def normal(rng, *shape, dtype="float32"):
    return np.asarray(rng.standard_normal(shape), dtype)


def uniform(rng, low, high, *shape, dtype="float32"):
    return np.asarray(rng.uniform(low, high, shape), dtype)


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from all_nodes(attribute.g)


def onnx_ops(path):
    """How often each op type occurs in a file, subgraphs included."""
    model = onnx.load(str(path), load_external_data=False)
    return Counter(node.op_type for node in all_nodes(model.graph))


def metadata_of(path):
    return {entry.key: entry.value for entry in onnx.load(os.fspath(path)).metadata_props}


def options_of(path):
    return json.loads(metadata_of(path)["p2o_ext.options"])


def open_session(model):
    """Of a file, or of a model's bytes."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model if isinstance(model, bytes) else str(model)
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_same(got, expected, tolerance=None, context=""):
    """Two lists of arrays agree in shape, dtype and values."""
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected], context
    for ours, theirs in zip(got, expected, strict=True):
        if theirs.dtype.kind == "f":
            bound = tolerance or _TOLERANCE[theirs.dtype.name]
            np.testing.assert_allclose(ours, theirs, bound, bound, err_msg=context)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=context)


def assert_matches_saved_results(path, case_folder):
    """For a folder under DATA, which holds Paddle's results beside the model."""
    session, feeds = open_session(path), sorted(case_folder.glob("inputs*.npz"))
    assert feeds
    for feed in feeds:
        expected = np.load(case_folder / feed.name.replace("inputs", "expected"))
        got = session.run(None, dict(np.load(feed)))
        assert_same(got, [expected[f"out{i}"] for i in range(len(expected))])


def _declared_shape(array, position, dynamic):
    if isinstance(dynamic, dict):
        dynamic = dynamic.get(position, ())
    if dynamic == "all":
        dynamic = range(array.ndim)
    elif isinstance(dynamic, str):
        dynamic = ["NCHW".index(letter) for letter in dynamic]
    return [-1 if axis in dynamic else size for axis, size in enumerate(array.shape)]


class Case:
    """A saved model of `graph`, a function of the tensors of `example`, a list of arrays.

    `weights` maps further keyword arguments of `graph` to arrays that are saved with the model.
    `dynamic` gives the inputs' unknown axes: "all", letters of "NCHW", a list of axes, or a dict
    from an input's position to one of those. `legacy` saves a model.pdmodel.
    A graph from ops/formulas.py brings its own oracle.
    """

    def __init__(self, folder, graph, example, *, weights=None, dynamic=(), legacy=False):
        self.folder, self._legacy = folder, legacy
        self._names = [f"x{position}" for position in range(len(example))]
        self._scope, self._numbers, self._results = paddle.static.Scope(), itertools.count(), {}
        with self._static_mode():
            main, startup = paddle.static.Program(), paddle.static.Program()
            with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
                inputs = [
                    paddle.static.data(name, _declared_shape(x, i, dynamic), x.dtype.name)
                    for i, (name, x) in enumerate(zip(self._names, example, strict=True))
                ]
                saved = {name: _parameter(name, x) for name, x in (weights or {}).items()}
                outputs = paddle.utils.flatten(graph(*inputs, **saved))
                self._executor = paddle.static.Executor(paddle.CPUPlace())
                self._executor.run(startup)
                prefix = str(folder / "model")
                paddle.static.save_inference_model(
                    prefix, inputs, outputs, self._executor, program=main
                )
            self._loaded = paddle.static.load_inference_model(prefix, self._executor)
        self._formula = getattr(graph, "formula", None)
        if hasattr(graph, "rewrite"):
            graph.rewrite(folder)

    @contextlib.contextmanager
    def _static_mode(self):
        paddle.enable_static()
        try:
            ir = paddle.pir_utils.OldIrGuard() if self._legacy else contextlib.nullcontext()
            with ir, paddle.static.scope_guard(self._scope):
                yield
        finally:
            paddle.disable_static()

    def run_paddle(self, feed):
        """What Paddle computes from the saved files."""
        if self._formula:
            return self._formula(*feed)
        key = tuple((x.shape, x.tobytes()) for x in feed)
        if key not in self._results:
            program, names, fetches = self._loaded
            given = {n: x.copy() for n, x in zip(self._names, feed, strict=True) if n in names}
            with self._static_mode():
                outputs = self._executor.run(program, given, fetches, return_numpy=False)
            self._results[key] = [np.array(output) for output in outputs]
        return self._results[key]

    def export(self, opset=19, **options):
        file = self.folder / f"export{next(self._numbers)}.onnx"
        return Exported(self, p2o_ext.export(self.folder, opset, save_file=file, **options))

    def at_opsets(self, opsets=KEY_OPSETS, **options):
        return (self.export(opset, **options) for opset in opsets)

    def assert_matches_paddle(self, *feeds, opsets=KEY_OPSETS, tolerance=None, **options):
        for exported in self.at_opsets(opsets, **options):
            exported.assert_matches_paddle(*feeds, tolerance=tolerance)


def _parameter(name, array):
    attribute = paddle.ParamAttr(name, paddle.nn.initializer.Assign(array))
    return paddle.create_parameter(array.shape, array.dtype.name, attr=attribute)


class Exported:
    def __init__(self, case, result):
        self.case, self.result, self.path, self.opset = case, result, result.path, result.opset
        self.model = onnx.load(str(self.path))
        self.onnx_ops = Counter(node.op_type for node in all_nodes(self.model.graph))
        onnx.checker.check_model(self.model, full_check=True)
        assert {x.domain: x.version for x in self.model.opset_import}[""] == self.opset

    @functools.cached_property
    def session(self):
        return open_session(self.path)

    def converted_by(self, op):
        """The source and the rung of a Paddle op that occurs in one form."""
        [found] = [(entry.source, entry.rung) for entry in self.result.ops if entry.op == op]
        return found

    def run(self, feed):
        names = self.case._names
        stored = [entry.name for entry in self.model.graph.input]
        if set(stored) <= set(names):  # A legacy model drops the inputs that it does not read.
            feed = [feed[names.index(name)] for name in stored]
        return self.session.run(None, dict(zip(stored, feed, strict=True)))

    def assert_matches_paddle(self, *feeds, tolerance=None):
        assert feeds
        for feed in feeds:
            got = self.run(feed)
            assert_same(got, self.case.run_paddle(feed), tolerance, f"at opset {self.opset}")
            for output, array in zip(self.model.graph.output, got, strict=True):
                # Later ops are converted for the declared sizes, so those must be true.
                dims = output.type.tensor_type.shape.dim
                declared = [d.dim_value if d.HasField("dim_value") else None for d in dims]
                pairs = zip(declared, array.shape, strict=True)
                assert all(size in (None, actual) for size, actual in pairs), (
                    declared,
                    array.shape,
                )
