"""Have paddle2onnx convert an op, and splice what it returns into the graph."""

from __future__ import annotations

import base64
import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.lower.lowered_value import Operand, with_declared_rank
from p2o_ext.lower.paddle2onnx_fallback.isolated import IsolatedProgram, output_name
from p2o_ext.lower.paddle2onnx_fallback.refusals import refuse_known_faults
from p2o_ext.program import ListType, Op, TensorType, Type
from p2o_ext.worker import STAND_IN_VERSION
from p2o_ext.worker.client import JobFailed, shared_worker

#: All that paddle2onnx says when it has no mapper. A mapper that refuses gives its reason first.
_NO_MAPPER = "Due to the unsupported operators"


class UnknownOp(Unsupported):
    """No source has a rule for the op."""

    def __init__(self) -> None:
        who = (
            "neither p2o_ext nor paddle2onnx knows" if _is_installed() else "p2o_ext does not know"
        )
        super().__init__(f"{who} this op; write a rule for it with p2o_ext.register_mapper")


class Fallback:
    def __init__(self, pir_version: int, scratch: Path) -> None:
        self._pir_version = pir_version
        self._file = scratch / "op.json"
        self._fragments: dict[tuple[str, int], onnx.ModelProto] = {}
        # A failure ends the worker, so it is not tried again at other opsets.
        self._failures: dict[str, str] = {}
        self._unknown_ops: set[str] = set()

    def convert(
        self, emitter: Emitter, op: Op, operands: Sequence[Operand], used: Sequence[bool]
    ) -> list[Operand]:
        refuse_known_faults(op)
        if op.is_custom or op.name in self._unknown_ops or not _is_installed():
            raise UnknownOp
        declared = _result_types(op, operands)
        program = IsolatedProgram(op, operands, declared, used)
        fragment = self._fragment(op.name, program.text(self._pir_version), emitter.opset)
        if (needed := fragment.opset_import[0].version) != emitter.opset:
            raise Unsupported(f"paddle2onnx converts it only from opset {needed}")
        values = self._splice(emitter, fragment.graph, dict(program.inputs))

        def result(position: int, item: int, expected: Type) -> Value:
            value = values.get(output_name(position, item))
            if value is None or not isinstance(expected, TensorType):
                raise Unsupported(f"paddle2onnx does not compute its result {position}")
            value = emitter.op("Cast", value, to=int(expected.dtype))
            return with_declared_rank(emitter, value, expected)

        results: list[Operand] = []
        for position, expected in enumerate(declared):
            if not used[position]:
                results.append(None)
            elif isinstance(expected, ListType):
                results.append([result(position, *item) for item in enumerate(expected.items)])
            else:
                results.append(result(position, 0, expected))
        return results

    def _fragment(self, op_name: str, program: str, opset: int) -> onnx.ModelProto:
        key = (program, opset)
        if key not in self._fragments and program not in self._failures:
            self._file.write_text(program, "utf-8")
            try:
                encoded = shared_worker.run("convert", program=str(self._file), opset=opset)
            except JobFailed as error:
                if str(error).startswith(_NO_MAPPER):
                    self._unknown_ops.add(op_name)
                    raise UnknownOp from None
                self._failures[program] = str(error)
            else:
                self._fragments[key] = onnx.load_from_string(base64.b64decode(encoded))
        if program in self._failures or not self._fragments[key].opset_import:
            cause = self._failures.get(program, "it returns nothing")
            raise Unsupported(f"paddle2onnx fails on it: {cause}")
        return self._fragments[key]

    def _splice(
        self, emitter: Emitter, graph: onnx.GraphProto, values: dict[str, Value]
    ) -> dict[str, Value]:
        for node in _live_nodes(graph):
            if node.domain:
                raise Unsupported(f"paddle2onnx emits {node.op_type} of domain {node.domain}")
            if missing := set(node.input) - {"", *values}:
                raise Unsupported(f"paddle2onnx's graph for it reads the undefined {min(missing)}")
            attributes = {item.name: _attribute_value(item) for item in node.attribute}
            if node.op_type == "Constant":
                outputs = [emitter.constant(np.asarray(attributes["value"]))]
            else:
                inputs = [values.get(name) for name in node.input]
                outputs = emitter.ops(node.op_type, inputs, attributes, len(node.output))
            values.update(zip(node.output, outputs, strict=True))
        return values


def _is_installed() -> bool:
    """paddle2onnx is an extra, and it links against Paddle."""
    versions = {found.version for found in metadata.distributions(name="paddle2onnx")}
    is_real = versions != {STAND_IN_VERSION}
    return is_real and all(map(importlib.util.find_spec, ("paddle2onnx", "paddle")))


def _result_types(op: Op, operands: Sequence[Operand]) -> list[Type]:
    """As declared. A dtype declared wrongly for the first operand has spread to the results."""
    declared = [result.type for result in op.results]
    source = op.operands[0].type if op.operands and op.operands[0] else None
    if not isinstance(source, TensorType) or not isinstance(operands[0], Value):
        return declared
    return [
        replace(result, dtype=operands[0].dtype)
        if isinstance(result, TensorType) and result.dtype == source.dtype
        else result
        for result in declared
    ]


def _live_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    needed, live = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            live.append(node)
    return live[::-1]


def _attribute_value(attribute: onnx.AttributeProto) -> Any:
    if attribute.type in (onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS):
        raise Unsupported("paddle2onnx converts it to control flow, which cannot be spliced in")
    if attribute.type == onnx.AttributeProto.TENSOR:
        return ir.serde.deserialize_tensor(attribute.t).numpy()
    value = ir.serde.deserialize_attribute(attribute).value
    return list(value) if isinstance(value, tuple) else value
