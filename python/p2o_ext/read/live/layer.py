"""Save a live paddle.nn.Layer, so that it can be read like any other model, and run it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from p2o_ext.errors import ExportError
from p2o_ext.program import Program
from p2o_ext.read.live.arguments import Route, leaves, mapped
from p2o_ext.read.live.function import adopting

# Paddle traces a layer through state that all threads share.
_tracing = threading.Lock()


@dataclass(frozen=True)
class _Input:
    """Stands for a tensor among forward()'s arguments."""

    name: str


@dataclass(frozen=True)
class _Output:
    route: Route
    column: int  # In the saved program.
    key: str | None  # Its name, if it lies in a dict.


def is_layer(model: object) -> bool:
    paddle = sys.modules.get("paddle")  # Whoever has a Layer has imported it.
    return isinstance(model, getattr(getattr(paddle, "nn", None), "Layer", ()))


class LiveLayer:
    """A Layer that has been saved, and how its arguments and results lie in the saved program."""

    def __init__(self, layer: Any, input_spec: Any, prefix: Path, name: str) -> None:
        self._layer, self.name = layer, name
        traced = _save(layer, input_spec, prefix, name)
        arguments = [item for item in traced.inputs if not is_layer(item)]
        self._arguments = mapped(arguments, lambda _, x: _Input(x.name) if _is_traced(x) else x)
        # Paddle wraps all but a sequence of several results in a list.
        self._outputs = _outputs(traced.outputs[0] if len(traced.outputs) == 1 else traced.outputs)
        #: The name that Paddle gave an output -> its key.
        self.renamed: dict[str, str] = {}

    @property
    def columns(self) -> list[int]:
        """For each output, its position in the saved program."""
        return [output.column for output in self._outputs]

    def arrange(self, program: Program) -> None:
        """Paddle saves a dict's tensors nameless, in the sorted order of their keys. Undo that."""
        body, names = program.body, program.output_names
        if set(self.columns) != set(range(len(names))):
            raise ExportError(
                f"Paddle saved {len(names)} outputs of {self.name}, "
                f"which returns {len(set(self.columns))} tensors. Return only tensors, in lists, "
                "tuples or dicts."
            )
        self.renamed = {names[x.column]: x.key for x in reversed(self._outputs) if x.key}
        body.yields = [body.yields[column] for column in self.columns]
        program.output_names = [x.key or names[x.column] for x in self._outputs]
        saved = dict(zip(program.input_names, body.arguments, strict=True))
        given = [x.name for _, x in leaves(self._arguments) if isinstance(x, _Input)]
        program.input_names = list(dict.fromkeys([*(n for n in given if n in saved), *saved]))
        body.arguments = [saved[name] for name in program.input_names]

    def run(self, feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """The outputs as Python computes them, with nothing traced."""
        paddle = sys.modules["paddle"]

        def argument(_: Route, item: Any) -> Any:
            if not isinstance(item, _Input):
                return item
            # Paddle 2 does not save an input that is never read.
            return paddle.to_tensor(feed[item.name].copy()) if item.name in feed else None

        with _evaluating(self._layer), _untraced(), _buffers_kept(self._layer), paddle.no_grad():
            results = dict(leaves(self._layer(*mapped(self._arguments, argument))))
            return [np.array(results[output.route]) for output in self._outputs]


def _save(layer: Any, input_spec: Any, prefix: Path, name: str) -> Any:
    """Returns the trace of forward()."""
    try:
        with _evaluating(layer) as modes, _traces_noted() as traces, ExitStack() as stack:
            if hasattr(layer, "adopts_layers"):
                stack.enter_context(adopting(layer, modes))
                # A function may also read parameters that no Layer of its own holds.
                layer.to_static_state_dict = lambda: _parameters(traces["forward"])
            sys.modules["paddle"].jit.save(layer, str(prefix), input_spec=input_spec)
        return traces.get("forward") or next(iter(traces.values()))
    except Exception as error:
        cause = str(error).strip()[-1500:]
        raise ExportError(
            f"Paddle cannot save {name}: {cause}\n"
            "Check that input_spec has an example or an InputSpec for each argument."
        ) from error


def _parameters(trace: Any) -> dict[str, Any]:
    is_pir = isinstance(trace.parameters, tuple)
    return {x.name: x for x in (trace.parameters[0] if is_pir else trace.parameters)}


@contextmanager
def _evaluating(layer: Any) -> Iterator[dict[Any, bool]]:
    """Leaves the layer and Paddle in the modes that they were in."""
    with _tracing:
        training = {part: part.training for part in layer.sublayers(include_self=True)}
        try:
            with sys.modules["paddle"].base.dygraph.guard():
                for part in training:
                    part.training = False
                yield training
        finally:
            for part, was_training in training.items():
                part.training = was_training


@contextmanager
def _traces_noted() -> Iterator[dict[str, Any]]:
    """jit.save keeps its trace to itself, and only the trace knows the containers."""
    tracer = sys.modules["paddle"].jit.dy2static.program_translator.ASTStaticFunction
    trace, traces = tracer.concrete_program_specify_input_spec, {}

    def noting(function: Any, *args: Any, **kwargs: Any) -> Any:
        result = trace(function, *args, **kwargs)
        traces[getattr(function.dygraph_function, "__name__", "")] = result
        return result

    tracer.concrete_program_specify_input_spec = noting
    try:
        yield traces
    finally:
        tracer.concrete_program_specify_input_spec = trace


@contextmanager
def _untraced() -> Iterator[None]:
    """A forward() under @to_static would run the very program that is in doubt."""
    jit = sys.modules["paddle"].jit
    was_enabled = jit.dy2static.program_translator.ProgramTranslator().enable_to_static
    jit.enable_to_static(False)
    try:
        yield
    finally:
        jit.enable_to_static(was_enabled)


@contextmanager
def _buffers_kept(layer: Any) -> Iterator[None]:
    """A streaming model updates its buffers as it runs."""
    held = {part: dict(part._buffers) for part in layer.sublayers(include_self=True)}
    contents = [(buffer, buffer.clone()) for buffer in layer.buffers() if buffer._is_initialized()]
    try:
        yield
    finally:
        for part, buffers in held.items():
            part._buffers.update(buffers)
        for buffer, copy in contents:
            copy._share_underline_tensor_to(buffer)


def _is_traced(item: object) -> bool:
    paddle = sys.modules["paddle"]
    return isinstance(item, (paddle.static.Variable, getattr(paddle.pir, "Value", ())))


def _outputs(returned: Any) -> list[_Output]:
    """In the containers' own order. Paddle saves a tensor that is returned twice only once."""
    paddle = sys.modules["paddle"]

    def is_same(one: Any, other: Any) -> bool:
        is_legacy = not hasattr(one, "is_same")
        return bool(one.name == other.name if is_legacy else one.is_same(other))

    saved: list[Any] = []
    for item in filter(_is_traced, paddle.utils.flatten(returned)):
        if not any(is_same(item, earlier) for earlier in saved):
            saved.append(item)
    outputs: list[_Output] = []
    for route, item in leaves(returned):
        if _is_traced(item):
            column = next(i for i, other in enumerate(saved) if is_same(item, other))
            key = _key(returned, route)
            if key or all(column != output.column for output in outputs):
                outputs.append(_Output(route, column, key))
    return outputs


def _key(container: Any, route: Route) -> str | None:
    name = ".".join(map(str, route))
    for step in route:
        if isinstance(container, dict):
            return name if name and name.isprintable() else None
        container = container[step]
    return None
