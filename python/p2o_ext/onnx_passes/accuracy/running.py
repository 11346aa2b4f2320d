"""Run a model that is still in memory, in onnxruntime."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.samples import NamedFeed
from p2o_ext.targets.int8 import fuses_pairs_for_cpu

Run = Callable[[NamedFeed], list[Array]]
#: Shape inference must be able to read tensors up to this size.
_MOST_INLINE_BYTES = 4096


class CannotRun(ExportError):
    pass


@contextmanager
def running(
    model: ir.Model, context: PassContext, results: Sequence[str] | None = None
) -> Iterator[Run]:
    """The function gives the model's outputs, or else the values named in `results`."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.use_deterministic_compute = 4, True
    # In the order of the graph, so that a tensor is freed as soon as it has been measured.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.enable_mem_pattern, options.enable_cpu_mem_arena = False, results is None
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not fuses_pairs_for_cpu(context.target):
        # The graph is in another runtime's form, in which onnxruntime's kernels may saturate.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    with tempfile.TemporaryDirectory(dir=context.scratch) as folder:
        path = Path(folder, "model.onnx")
        _save(model, path, results or ())
        try:
            session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no common base.
            raise CannotRun(
                "onnxruntime cannot load the model, so its error cannot be measured. Try an opset "
                f"that the installed onnxruntime has, or export without samples. {error!s:.300}"
            ) from None

        def run(sample: NamedFeed) -> list[Array]:
            try:
                return list(session.run(results and list(results), sample.feed))
            except Exception as error:
                raise CannotRun(
                    f"The model cannot run on {sample.name}. Give samples of the sizes that the "
                    f"model takes. onnxruntime says: {error!s:.300}"
                ) from None

        try:
            yield run
        finally:
            session = None


def values_by_name(model: ir.Model) -> dict[str, ir.Value]:
    """The inputs and results of the main graph."""
    graph = model.graph
    return {str(x.name): x for x in (*graph.inputs, *(y for node in graph for y in node.outputs))}


def _save(model: ir.Model, path: Path, results: Sequence[str]) -> None:
    outputs, values = model.graph.outputs, values_by_name(model)
    added = [values[name] for name in dict.fromkeys(results) if values[name] not in outputs]
    outputs.extend(added)
    try:
        ir.save(model, path, external_data="weights", size_threshold_bytes=_MOST_INLINE_BYTES)
    finally:
        for _ in added:
            outputs.pop()
