"""Add typed nodes to the graph, for mappers, paddle2onnx's fragments and users' rules alike."""

from __future__ import annotations

import copy
import functools
import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from p2o_ext import limits
from p2o_ext._core import Builder, Unsupported
from p2o_ext.builder import folding, inference, shape_arithmetic, subgraphs
from p2o_ext.builder.constraints import refusal
from p2o_ext.builder.data_shapes import no_padded_form
from p2o_ext.builder.hooks import Hooks
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import Symbols, fixed
from p2o_ext.builder.value import Array, Value
from p2o_ext.errors import ExportError
from p2o_ext.targets import Target
from p2o_ext.targets.schemas import schema

#: The key in a node's `meta` of the name of the Paddle op that it came from.
PADDLE_OP = "paddle_op"
#: Likewise, of the target that it was emitted for.
TARGET = "target"

_T = TypeVar("_T")
_RANDOM = ("Bernoulli", "Multinomial", "Random", "Dropout")
_SAME_DIMS_CHANGE_NOTHING = ("Expand", "Reshape", "Tile")


@dataclass
class _Scope:
    nodes: list[ir.Node] = field(default_factory=list)
    #: A node's type, inputs and attributes -> its outputs, in the order of making.
    results: dict[Hashable, list[Value]] = field(default_factory=dict)


class Emitter:
    def __init__(
        self, target: Target, hooks: Hooks | None = None, fold_constants: bool = True
    ) -> None:
        self.symbols = Symbols()
        #: The Paddle op being converted, which names the nodes.
        self.op_name, self.label = "", "model"
        self.warnings: list[str] = []
        self._fold_constants = fold_constants
        self._scopes = [_Scope()]
        self._constants: dict[Hashable, Value] = {}
        self._names: Counter[str] = Counter()
        self._node_numbers = itertools.count(1)
        self._attach(target, hooks or Hooks())

    def _attach(self, target: Target, hooks: Hooks) -> None:
        self._target = target
        #: Spells nodes for the opset, as it does for the mappers. The collector cannot see into
        #: C++, so a strong reference from there would keep every graph alive.
        self.build: Builder = Builder(weakref.proxy(self))
        self.hooks = hooks.attached(self)

    def for_target(self, target: Target) -> Emitter:
        """Another emitter, which adds to the same graph while the current op is converted."""
        other = copy.copy(self)
        other._attach(target, self.hooks)
        return other

    @property
    def target(self) -> Target:
        return self._target

    @property
    def opset(self) -> int:
        return self.target.opset

    @property
    def nodes(self) -> list[ir.Node]:
        """Those of the graph or subgraph being built."""
        return self._scopes[-1].nodes

    def has(self, op_type: str, dtype: int | None = None) -> bool:
        return self.target.has(op_type, None if dtype is None else ir.DataType(dtype))

    def has_fast(self, op_type: str) -> bool:
        return self.target.has_fast(op_type)

    def has_quirk(self, quirk: str) -> bool:
        return self.target.has_quirk(quirk)

    def warn(self, text: str) -> None:
        """Of the Paddle op being converted. It is taken back with that op's nodes."""
        self.warnings.append(f"{self.op_name} at {self.label}: {text}.")

    def name(self, kind: str) -> str:
        stem = f"{self.label}/{kind}"
        self._names[stem] += 1
        return stem if self._names[stem] == 1 else f"{stem}_{self._names[stem]}"

    def constant(self, array: Array) -> Value:
        is_small = array.size <= limits.ELEMENTS_IN_MEMORY
        key = (array.dtype, array.shape, array.tobytes()) if is_small else None
        if key in self._constants:
            return self._constants[key]
        value = self.weight(ir.Tensor(np.array(array, order="C")), self.name("constant"))
        value.is_weight = False
        if is_small:
            self._constants[key] = value
        return value

    def literal(self, dtype: int, shape: Sequence[int], numbers: Sequence[float]) -> Value:
        with np.errstate(all="ignore"):
            array = np.array(numbers).astype(_numpy_dtype(dtype))
        return self.constant(array.reshape(shape))

    def weight(self, tensor: ir.TensorProtocol, name: str) -> Value:
        value = Value(tensor.dtype, tuple(tensor.shape.numpy()), name)
        value.const_value, value.is_weight, value.varies = tensor, True, False
        if not isinstance(tensor, ir.LazyTensor):
            value.const_array = tensor.numpy()
        return value

    def op(self, op_type: str, *inputs: Value | None, **attributes: Any) -> Value:
        return self.ops(op_type, inputs, attributes, 1)[0]

    def ops(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any],
        count: int,
    ) -> list[Value]:
        """Add a standard ONNX node with `count` outputs, unless its results exist already."""
        if simpler := self.hooks.simplified(op_type, inputs, attributes):
            return [simpler]
        if not schema(op_type, self.opset):
            raise Unsupported(f"it needs ONNX {op_type}, which opset {self.opset} does not have")
        signature = inference.Signature(op_type, self.opset, attributes, count)
        key = (signature, self.hooks.state, *inputs)
        if earlier := self._earlier_results(key):
            return earlier
        outputs = self._make(signature, inputs)
        if not op_type.startswith(_RANDOM):
            self._scopes[-1].results[key] = outputs
        return outputs

    def emit(self, node: NodeSpec) -> list[Value]:
        return self.ops(node.op_type, node.inputs, node.attributes, len(node.outputs))

    def _earlier_results(self, key: Hashable) -> list[Value] | None:
        return next((scope.results[key] for scope in self._scopes if key in scope.results), None)

    def _make(self, signature: inference.Signature, inputs: Sequence[Value | None]) -> list[Value]:
        op_type, attributes = signature.op_type, signature.attributes
        outputs = inference.new_results(signature, inputs, self.symbols)
        if inputs and inputs[0] is not None and _changes_nothing(op_type, inputs[0], outputs[0]):
            return [inputs[0]]
        spec = NodeSpec(op_type, inputs, attributes, outputs, len(self._scopes) > 1)
        contents = folding.fold(signature, inputs, outputs)
        if contents is None and shape_arithmetic.holds_sizes(outputs[0]):
            sizes = outputs[0].sizes = shape_arithmetic.result_elements(op_type, inputs, attributes)
            if (numbers := fixed(sizes)) is not None:
                array = np.array(numbers).astype(outputs[0].dtype.numpy())
                contents = [array.reshape(fixed(outputs[0].dims) or ())]
            elif sizes and None not in sizes:
                # The same sizes may have been read from another tensor, or by another route.
                key = (outputs[0].dtype, outputs[0].dims, sizes)
                if earlier := self._earlier_results(key):
                    return earlier
                results = self._scopes[-1].results[key] = self._place(spec)
                return results
        if contents is not None and self._fold_constants:
            weight = next((value for value in inputs if value and value.is_weight), None)
            return [self._folded(item, None if op_type == "Shape" else weight) for item in contents]
        for output, item in zip(outputs, contents or (), strict=False):
            if isinstance(item, np.ndarray):
                output.const_array, output.dims = item, item.shape
        return self._place(spec)

    def _place(self, node: NodeSpec) -> list[Value]:
        if (results := self.hooks.replaced(node)) is None:
            typed = inference.typed_attributes(node.op_type, self.opset, node.attributes)
            self.add_node(node.op_type, node.inputs, typed, node.outputs)
            return list(node.outputs)
        return list(results)

    def _folded(self, contents: Array | ir.LazyTensor, weight: Value | None) -> Value:
        if not isinstance(contents, np.ndarray):
            return self.weight(contents, self.name("weight"))
        if weight is None:
            return self.constant(contents)
        return self.weight(ir.Tensor(np.array(contents, order="C")), self.name("weight"))

    def add_node(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        attributes: Sequence[ir.Attr],
        outputs: Sequence[Value],
        domain: str = "",
    ) -> None:
        """Add a node whose output types the caller knows."""
        plain = {attribute.name: attribute.value for attribute in attributes}
        spec = NodeSpec(op_type, inputs, plain, outputs, len(self._scopes) > 1)
        if not domain and (reason := refusal(self.target, spec)):
            raise Unsupported(reason)
        if any(value and value.padded for value in inputs):
            raise Unsupported(no_padded_form(op_type))
        if next(self._node_numbers) > limits.ONNX_NODES:
            raise ExportError(
                f"The graph passes the limit of {limits.ONNX_NODES:,} nodes at {self.label}. "
                "Export the model in parts, or at a higher opset."
            )
        name = self.name(op_type)
        varies = op_type.startswith((*_RANDOM, "If", "Loop")) or (
            op_type not in ("Shape", "Size") and any(value and value.varies for value in inputs)
        )
        for index, output in enumerate(outputs):
            output.name, output.varies = f"{name}:{index}", varies
        node = ir.Node(domain, op_type, inputs, attributes, outputs=outputs, name=name)
        node.meta[PADDLE_OP], node.meta[TARGET] = self.op_name, self.target
        self.nodes.append(node)

    def with_padding(self, value: Value) -> Value:
        return self.hooks.with_padding(value)

    def is_in_reach(self, value: Value) -> bool:
        """Whether a node added now may read it."""
        node = value.producer()
        return node is None or any(node in scope.nodes for scope in self._scopes)

    def copy(self, value: Value) -> Value:
        """A value of its own, for where ONNX does not allow one value to serve twice."""
        copied = Value(value.dtype, value.dims)
        self.add_node(*self.hooks.copying_node(value), [], [copied])
        return copied

    def as_outputs(self, values: Sequence[Value]) -> list[Value]:
        """The outputs of a graph must be distinct, and come from its own nodes."""
        own = set(self.nodes)
        outputs: list[Value] = []
        for value in values:
            usable = value.producer() in own and value not in outputs
            outputs.append(value if usable else self.copy(value))
        return outputs

    def mark(self) -> tuple[int, int, int]:
        return len(self.nodes), len(self._scopes[-1].results), len(self.warnings)

    def rewind(self, mark: tuple[int, int, int]) -> None:
        """Remove what was added to the current graph since `mark`."""
        scope = self._scopes[-1]
        subgraphs.detach(scope.nodes[mark[0] :])
        del scope.nodes[mark[0] :], self.warnings[mark[2] :]
        while len(scope.results) > mark[1]:
            scope.results.popitem()

    @contextmanager
    def atomically(self) -> Iterator[None]:
        mark = self.mark()
        try:
            yield
        except Exception:
            self.rewind(mark)
            raise

    @property
    def is_too_deep_for_loop(self) -> bool:
        """The deepest subgraph has no room for shapes, and runtimes need those of a Loop's body."""
        return len(self._scopes) >= limits.NESTING

    @contextmanager
    def subgraph(self) -> Iterator[None]:
        if len(self._scopes) > limits.NESTING:
            raise Unsupported(f"it would nest more than {limits.NESTING} branches and loops")
        self._scopes.append(_Scope())
        try:
            with self.atomically():
                yield
        finally:
            self._scopes.pop()

    def branch(
        self, condition: Value, then: subgraphs.Branch, otherwise: subgraphs.Branch
    ) -> list[Value]:
        return subgraphs.emit_if(self, condition, then, otherwise)

    def loop(
        self,
        trips: Value | None,
        condition: Value | None,
        initial: Sequence[Value],
        body: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        return subgraphs.emit_loop(self, trips, condition, initial, body, {})


@functools.cache
def _numpy_dtype(dtype: int) -> np.dtype[Any]:
    return ir.DataType(dtype).numpy()


def _changes_nothing(op_type: str, source: Value, result: Value) -> bool:
    if op_type in _SAME_DIMS_CHANGE_NOTHING:
        return source.dims is not None and source.dims == result.dims
    return op_type == "Identity" or (op_type == "Cast" and source.dtype == result.dtype)
