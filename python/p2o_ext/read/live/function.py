"""Wrap a function in a Layer, since paddle.jit.save saves the weights of Layers only."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from p2o_ext.read.live.arguments import leaves, mapped


def as_layer(function: Any, arguments: list[Any]) -> tuple[Any, list[Any]]:
    """The Layer takes a list of the tensors among `arguments`. Also returns its input_spec."""
    paddle = sys.modules["paddle"]
    routes = {r: x for r, x in leaves(arguments) if isinstance(x, paddle.static.InputSpec)}

    @paddle.jit.not_to_static  # type: ignore[untyped-decorator]
    def nested(tensors: list[Any]) -> Any:
        return mapped(arguments, dict(zip(routes, tensors, strict=True)).get)

    class Function(paddle.nn.Layer):  # type: ignore[misc, name-defined]
        def forward(self, tensors: list[Any]) -> Any:
            return function(*nested(tensors))

    layer = Function()
    owner = getattr(function, "__self__", None) or getattr(function, "class_instance", None)
    if isinstance(owner, paddle.nn.Layer):
        layer.add_sublayer("owner", owner)
    layer.adopts_layers = True
    return layer, [list(routes.values())]


@contextmanager
def adopting(parent: Any, modes: dict[Any, bool]) -> Iterator[None]:
    """Each Layer that is called becomes `parent`'s, in evaluation mode; `modes` gets its own."""
    layer_type, thread = sys.modules["paddle"].nn.Layer, threading.get_ident()
    call = layer_type.__call__

    def adopt_and_call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread and layer not in modes:
            parent.add_sublayer(f"adopted_{len(modes)}", layer)
            for part in layer.sublayers(include_self=True):
                modes.setdefault(part, part.training)
                part.training = False
        return call(layer, *args, **kwargs)

    layer_type.__call__ = adopt_and_call
    try:
        yield
    finally:
        layer_type.__call__ = call
