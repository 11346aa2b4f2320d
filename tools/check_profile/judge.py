"""Export one case for a target, run it there, and compare the results with Paddle's."""

import hashlib
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

import p2o_ext
from p2o_ext.errors import InternalError
from p2o_ext.targets import resolve_target
from p2o_ext.targets.profile import find_profile

from .runtime import RuntimeProcess

#: Of an output's largest magnitude. RKNN computes in float16.
_TOLERANCES = {"rknn": 2e-2}
_USUAL_TOLERANCE, _HALF_TOLERANCE = 2e-4, 1e-2
_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass
class Judge:
    target: str
    opset: int
    runtime: RuntimeProcess
    #: It has a folder of results for each digest of a graph and its inputs.
    cache: Path
    fix_shapes: bool
    keep: Path | None

    def __call__(self, case: Path) -> list[str]:
        """The verdict, in capitals if it is a bug of the profile, and its cause."""
        feeds, shapes = sorted(case.absolute().glob("inputs*.npz")), None
        if self.fix_shapes or "fixed_inputs" in find_profile(self.target).quirks:
            feeds = feeds[:1]
            shapes = {name: array.shape for name, array in np.load(feeds[0]).items()}
        with tempfile.TemporaryDirectory() as folder:
            options = {"target": self.target, "input_shapes": shapes}
            try:
                made = p2o_ext.export(case, self.opset, save_file=Path(folder, "m.onnx"), **options)
            except InternalError as error:
                return ["BUG", str(error)]
            except p2o_ext.ExportError as error:
                return ["refused", str(error).partition("\n")[2] or str(error)]
            if self.keep:
                shutil.copytree(folder, self.keep / case.name, dirs_exist_ok=True)
            model = onnx.load(made.path)
            results = self._run(made, feeds)
        graph = ir.from_proto(model).graph
        if failure := (results / "failure.txt").read_text():
            is_empty = any(x.size == 0 for feed in feeds for x in np.load(feed).values())
            is_allowed = is_empty and self._meets("fails_if_empty", graph)
            return ["allowed" if is_allowed else "UNUSABLE", failure]
        verdict, outputs = ["right", ""], [output.name for output in made.outputs]
        for number, feed in enumerate(feeds):
            expected = np.load(feed.with_name(feed.name.replace("inputs", "expected"))).values()
            got = dict(zip(outputs, np.load(results / f"got{number}.npz").values(), strict=True))
            for position, theirs in enumerate(expected):
                ours = got[outputs[position]]
                if (count := got.get(f"{outputs[position]}_count")) is not None:
                    ours = ours[: int(count.item())]
                if not (gap := self._difference(theirs, ours)):
                    continue
                verdict = ["allowed", f"output {position} of run {number} {gap}"]
                inputs = dict(np.load(feed))
                if not (
                    self._may_differ(graph, list(inputs.values()), theirs)
                    or self._is_rounded_input(model, inputs, position, ours)
                ):
                    return ["WRONG", verdict[1]]
        return verdict

    def _meets(self, quirk: str, graph: ir.Graph) -> bool:
        target = resolve_target(self.target, self.opset, ())
        return any(target.has_quirk(quirk, node.op_type) for node in graph.all_nodes())

    def _may_differ(self, graph: ir.Graph, inputs: list[np.ndarray], expected: np.ndarray) -> bool:
        """Whether this run has numbers for which the profile allows a difference."""
        arrays = [*inputs, expected]
        if self._meets("loses_nan", graph) and any(np.isnan(x).any() for x in arrays):
            return True
        numbers = [*(x[np.isfinite(x)] for x in inputs), expected[~np.isnan(expected)]]
        largest = max(abs(x.astype("f8")).max(initial=0) for x in numbers)
        if self._meets("half_precision", graph) and largest > _LARGEST_HALF:
            return True
        if not self._meets("narrow_numbers", graph):
            return False
        most = 2**24 if self._meets("integers_as_floats", graph) else 2**31
        if any(x.dtype.kind == "i" and (abs(x.astype("f8")) > most).any() for x in arrays):
            return True
        is_decision = expected.dtype.kind != "f" or not np.isfinite(expected).all()
        return is_decision and any(x.dtype == np.float64 for x in inputs)

    def _is_rounded_input(
        self, model: onnx.ModelProto, inputs: dict, position: int, got: np.ndarray
    ) -> bool:
        """Whether onnxruntime gives the same, once the inputs are rounded to float16."""
        if "half_precision" not in find_profile(self.target).quirks:
            return False
        rounded = {
            name: x.astype("f2").astype(x.dtype) if x.dtype.kind == "f" else x
            for name, x in inputs.items()
        }
        results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, rounded)
        return not self._difference(results[position], got)

    def _run(self, made: p2o_ext.Export, feeds: list[Path]) -> Path:
        graph = onnx.load(made.path).graph.SerializeToString()
        digest = hashlib.sha256(b"%d" % self.opset + graph + b"".join(map(Path.read_bytes, feeds)))
        results = self.cache / digest.hexdigest()
        if not (results / "failure.txt").exists():
            inputs, outputs = ([x.name for x in tensors] for tensors in (made.inputs, made.outputs))
            job = {"model": str(made.path), "inputs": inputs, "outputs": outputs}
            failure = self.runtime.run(job | {"feeds": list(map(str, feeds))})
            results.mkdir(parents=True, exist_ok=True)
            for file in made.path.parent.glob("got*.npz"):
                shutil.copy(file, results)
            (results / "failure.txt").write_text(failure or "")
        return results

    def _difference(self, expected: np.ndarray, got: np.ndarray) -> str:
        """Dtypes and axes of size 1 are not compared: runtimes narrow the one and add the other."""
        if expected.size == got.size == 0:
            return ""
        if expected.squeeze().shape != got.squeeze().shape:
            return f"has shape {got.shape}, not {expected.shape}"
        got = got.reshape(expected.shape)
        tolerance = _TOLERANCES.get(self.target.partition("-")[0], _USUAL_TOLERANCE)
        if expected.dtype == np.float16:
            tolerance = max(tolerance, _HALF_TOLERANCE)
        if expected.dtype.kind != "f" and got.dtype.kind != "f":
            tolerance = 0
        scale = np.abs(expected[np.isfinite(expected)].astype("f8")).max(initial=1)
        close = np.isclose(got.astype("f8"), expected, 0, tolerance * scale, equal_nan=True)
        if close.all():
            return ""
        return f"({expected.dtype}) has {got[~close][:4]}, not {expected[~close][:4]}"


def ops_of(case: Path) -> list[str]:
    """The Paddle ops that a case is about. A folder from elsewhere is named after its op."""
    listed = case / "ops.txt"
    return listed.read_text().split() if listed.exists() else [case.name.partition(".")[0]]
