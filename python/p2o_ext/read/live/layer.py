"""Save a live paddle.nn.Layer, so that it can be read like any other model, and run it."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from p2o_ext.errors import ExportError, OptionError, quoted
from p2o_ext.program import Program
from p2o_ext.read.live.advice import path_advice
from p2o_ext.read.live.arguments import Route, leaves, mapped
from p2o_ext.read.live.function import adopting
from p2o_ext.read.live.state import evaluating, is_layer


@dataclass(frozen=True)
class _Input:
    """Stands for a tensor among forward()'s arguments."""

    name: str
    dtype: Any
    shape: tuple[int, ...]


@dataclass(frozen=True)
class _Output:
    route: Route
    column: int  # In the saved program.
    key: str | None  # Its name, if it lies in a dict.


class LiveLayer:
    """A Layer that has been saved, and how its arguments and results lie in the saved program."""

    def __init__(
        self,
        layer: Any,
        input_spec: Any,
        prefix: Path,
        name: str,
        examples: Mapping[str, NDArray[Any]] | None = None,
        **configs: Any,
    ) -> None:
        """`examples` are those of `input_spec`, by name. `configs` are for paddle.jit.save."""
        self._layer, self.prefix, self.name, self.examples = layer, prefix, name, examples or {}
        self._refuse_stray_float64(input_spec)
        traced = _save(layer, input_spec, prefix, name, configs)
        self._parameters = list(_parameters(traced).values())
        self._arguments = mapped([x for x in traced.inputs if not is_layer(x)], _as_input)
        # Paddle wraps all but a sequence of several results in a list.
        returned = traced.outputs[0] if len(traced.outputs) == 1 else traced.outputs
        self._outputs = _outputs(returned, configs.get("output_spec"))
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
        with self.evaluating():
            return self.call(feed)

    def evaluating(self) -> AbstractContextManager[object]:
        return evaluating(self._layer, self._parameters)

    def call(self, feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """As run(), but within the caller's evaluating()."""
        paddle = sys.modules["paddle"]
        batch = next((len(array) for array in feed.values() if array.ndim), 1)

        def argument(_: Route, item: Any) -> Any:
            if not isinstance(item, _Input):
                return item
            if item.name in feed:
                return paddle.to_tensor(feed[item.name].copy())
            # An input that no saved output reads may not have been saved.
            return paddle.zeros([batch if size < 0 else size for size in item.shape], item.dtype)

        with _untraced(), paddle.no_grad():
            returned = self._layer(*mapped(self._arguments, argument))
        results = dict(leaves(returned))
        if len(results) == 1 == len(self._outputs):  # Traced alone or in a list, it looks the same.
            return [np.array(*results.values())]
        return [np.array(results[output.route]) for output in self._outputs]

    def _refuse_stray_float64(self, input_spec: Any) -> None:
        """NumPy's default. Paddle traces it beside float32 weights, but cannot run it."""
        paddle = sys.modules["paddle"]
        kinds = paddle.static.InputSpec, paddle.Tensor
        float64 = paddle.static.InputSpec([], "float64").dtype
        wide = [
            x.name for _, x in leaves(input_spec) if isinstance(x, kinds) and x.dtype == float64
        ]

        def runs_with(dtype: str) -> bool:
            def argument(_: Route, item: Any) -> Any:
                if not isinstance(item, kinds):
                    return item
                if item.name in self.examples:
                    tensor = paddle.to_tensor(self.examples[item.name])
                else:
                    tensor = paddle.ones([abs(size) for size in item.shape], item.dtype)
                return tensor.astype(dtype) if item.dtype == float64 else tensor

            try:
                with _evaluating(self._layer), _untraced(), paddle.no_grad():
                    self._layer(*mapped(input_spec, argument))
            except Exception:
                return False
            return True

        if wide and not runs_with("float64") and runs_with("float32"):
            raise OptionError(
                f"The example for {quoted(wide[0] or 'input')} is float64, and {self.name} takes "
                'float32. Convert it with .astype("float32"), or give its InputSpec that dtype.'
            )


def _as_input(_: Route, item: Any) -> Any:
    return _Input(item.name, item.dtype, tuple(item.shape)) if _is_traced(item) else item


@contextmanager
def _evaluating(layer: Any) -> Iterator[None]:
    """Before the trace, a function's Layers are not known."""
    adopts = hasattr(layer, "adopts_layers")
    with evaluating(layer) as snapshot, adopting(layer, snapshot) if adopts else nullcontext():
        yield


def _save(layer: Any, input_spec: Any, prefix: Path, name: str, configs: dict[str, Any]) -> Any:
    """Returns the trace of forward()."""
    try:
        with _evaluating(layer), _traces_noted() as traces:
            if hasattr(layer, "adopts_layers"):
                # A function may also read parameters that no Layer of its own holds.
                layer.to_static_state_dict = lambda: _parameters(traces["forward"])
            sys.modules["paddle"].jit.save(layer, str(prefix), input_spec, **configs)
        return traces.get("forward") or next(iter(traces.values()))
    except Exception as error:
        cause = str(error).strip()[-1500:]
        remedy = path_advice(prefix) or (
            "Check that input_spec has an example or an InputSpec for each argument."
        )
        raise ExportError(f"Paddle cannot save {name}. {remedy} Paddle says: {cause}") from error


def _parameters(trace: Any) -> dict[str, Any]:
    is_pir = isinstance(trace.parameters, tuple)
    return {x.name: x for x in (trace.parameters[0] if is_pir else trace.parameters)}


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


def _is_traced(item: object) -> bool:
    paddle = sys.modules["paddle"]
    return isinstance(item, (paddle.static.Variable, getattr(paddle.pir, "Value", ())))


def _outputs(returned: Any, output_spec: Sequence[Any] | None) -> list[_Output]:
    """In the containers' own order. Paddle saves a tensor that is returned twice only once."""
    paddle = sys.modules["paddle"]

    def is_same(one: Any, other: Any) -> bool:
        is_legacy = not hasattr(one, "is_same")
        return bool(one.name == other.name if is_legacy else one.is_same(other))

    saved: list[Any] = []
    for item in filter(_is_traced, paddle.utils.flatten(returned)):
        if not any(is_same(item, earlier) for earlier in saved):
            saved.append(item)
    if output_spec is not None and len(output_spec) != len(saved):
        saved = [saved[item] if isinstance(item, int) else item for item in output_spec]
    outputs: list[_Output] = []
    for route, item in leaves(returned):
        for column in (i for i, x in enumerate(saved) if _is_traced(item) and is_same(item, x)):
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
