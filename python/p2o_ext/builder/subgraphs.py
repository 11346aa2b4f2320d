"""Build If and Loop nodes from functions that emit their bodies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir

from p2o_ext._core import Unsupported
from p2o_ext.builder.sizes import Size, common
from p2o_ext.builder.value import Value

if TYPE_CHECKING:
    from p2o_ext.builder.emitter import Emitter

Branch = Callable[[], Sequence[Value]]
#: (iteration, carried values) -> whether to go on, the next carried values, then any to stack.
LoopBody = Callable[[Value, list[Value]], Sequence[Value]]
#: A carried value's position -> its axes that change between iterations; None if its rank does.
Varying = dict[int, set[int] | None]

#: Before it, both branches of an If had to return the same shapes.
LOWEST_OPSET = 11


def detach(nodes: Iterable[ir.Node]) -> None:
    """Make discarded nodes stop counting as users of their inputs."""
    for node in nodes:
        for attribute in node.attributes.values():
            if attribute.type == ir.AttributeType.GRAPH:
                detach(attribute.as_graph())
        for position in range(len(node.inputs)):
            node.replace_input_with(position, None)


def emit_if(emitter: Emitter, condition: Value, then: Branch, otherwise: Branch) -> list[Value]:
    if condition.const_array is not None and condition.const_array.size == 1:
        return list(then() if condition.const_array.item() else otherwise())
    graphs, results = {}, []
    for name, emit in (("then_branch", then), ("else_branch", otherwise)):
        with emitter.subgraph():
            results.append(emitter.as_outputs(emit()))
            graphs[name] = ir.Graph([], results[-1], nodes=emitter.nodes, name=emitter.name(name))
    outputs = []
    for first, second in zip(*results, strict=True):
        _require_same_dtype(first, second, "its branches return")
        outputs.append(_new_value(emitter, first, common(first.dims, second.dims)))
    _add(emitter, "If", [condition], graphs, outputs)
    return emitter.hooks.subgraph_results("If", outputs)


def emit_loop(
    emitter: Emitter,
    trips: Value | None,
    condition: Value | None,
    initial: Sequence[Value],
    body: LoopBody,
    varying: Varying,
) -> list[Value]:
    """The body is emitted again, with looser shapes, until it keeps the shapes that it was given.

    What is learnt stays in `varying`. A caller that keeps it spares nested loops from starting
    over in each round of the outer ones.
    """
    if emitter.is_too_deep_for_loop:
        raise Unsupported("it lies deeper among branches and loops than a file can hold a Loop")
    while True:
        shapes = [_steady_dims(value, varying.get(i, set())) for i, value in enumerate(initial)]
        iteration = Value(ir.DataType.INT64, (), emitter.name("iteration"))
        running = Value(ir.DataType.BOOL, (), emitter.name("running"))
        carried = [_new_value(emitter, *pair) for pair in zip(initial, shapes, strict=True)]
        for value in carried:
            value.name = emitter.name("carried")
        with emitter.subgraph():
            go_on, *following = body(emitter.hooks.iteration(iteration), list(carried))
            if _loosen(varying, shapes, carried, following[: len(carried)]):
                detach(emitter.nodes)
                continue
            graph = ir.Graph(
                [iteration, running, *carried],
                emitter.as_outputs([go_on, *following]),
                nodes=emitter.nodes,
                name=emitter.name("body"),
            )
        outputs = [_new_value(emitter, *pair) for pair in zip(initial, shapes, strict=True)]
        outputs += [_stacked(emitter, value) for value in following[len(carried) :]]
        start = condition or emitter.constant(np.array(True))
        try:
            entering = emitter.hooks.loop_inputs(trips, initial, len(outputs) > len(initial))
        except Unsupported:
            detach(graph)
            raise
        _add(emitter, "Loop", [trips, start, *entering], {"body": graph}, outputs)
        return emitter.hooks.subgraph_results("Loop", outputs)


def _stacked(emitter: Emitter, value: Value) -> Value:
    """A size that is computed in the body is not that of the result after zero trips."""
    sizes = [size if isinstance(size, int) else None for size in value.dims or ()]
    return _new_value(emitter, value, None if value.dims is None else (None, *sizes))


def _steady_dims(value: Value, changing: set[int] | None) -> tuple[Size | None, ...] | None:
    if value.dims is None or changing is None:
        return None
    return tuple(None if axis in changing else size for axis, size in enumerate(value.dims))


def _loosen(
    varying: Varying,
    assumed: Sequence[tuple[Size | None, ...] | None],
    carried: Sequence[Value],
    following: Sequence[Value],
) -> bool:
    """Note which assumed sizes the body changes. Returns whether there are any."""
    loosened = False
    for i, (dims, before, after) in enumerate(zip(assumed, carried, following, strict=True)):
        _require_same_dtype(before, after, "a loop variable is")
        kept = common(dims, after.dims)
        if kept != dims:
            loosened = True
            varying[i] = None if kept is None else {a for a, n in enumerate(kept) if n is None}
    return loosened


def _require_same_dtype(first: Value, second: Value, subject: str) -> None:
    if first.dtype != second.dtype:
        raise Unsupported(f"{subject} now {first.dtype.name} and now {second.dtype.name}")


def _new_value(emitter: Emitter, like: Value, dims: tuple[Size | None, ...] | None) -> Value:
    return Value(like.dtype, None if dims is None else emitter.symbols.fill(dims))


def _add(
    emitter: Emitter,
    op_type: str,
    inputs: Sequence[Value | None],
    graphs: dict[str, ir.Graph],
    outputs: Sequence[Value],
) -> None:
    try:
        if emitter.opset < LOWEST_OPSET:
            raise Unsupported(f"it needs ONNX {op_type} as of opset {LOWEST_OPSET}")
        emitter.add_node(op_type, inputs, [ir.AttrGraph(*item) for item in graphs.items()], outputs)
    except Unsupported:
        for graph in graphs.values():
            detach(graph)
        raise
