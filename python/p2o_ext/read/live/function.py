"""Wrap a function in a Layer, since paddle.jit.save saves the weights of Layers only."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from p2o_ext.read.live.arguments import leaves, mapped
from p2o_ext.read.live.state import Snapshot


def as_layer(function: Any, arguments: list[Any]) -> tuple[Any, list[Any]]:
    """The Layer takes a list of the tensors among `arguments`. Also returns its input_spec."""
    paddle = sys.modules["paddle"]
    routes = {r: x for r, x in leaves(arguments) if isinstance(x, paddle.static.InputSpec)}

    @paddle.jit.not_to_static  # type: ignore[untyped-decorator]
    def nested(tensors: list[Any]) -> Any:
        return mapped(arguments, dict(zip(routes, tensors, strict=True)).get)

    class Function(paddle.nn.Layer):  # type: ignore[misc, name-defined]
        def forward(self, tensors: list[Any]) -> Any:
            call, arrange = self.parts
            return call(*arrange(tensors))

    layer = Function()
    layer.training = False
    layer.parts = function, nested  # Paddle 2 loses what forward() takes from a closure.
    owner = getattr(function, "__self__", None) or getattr(function, "class_instance", None)
    if isinstance(owner, paddle.nn.Layer):
        layer.add_sublayer("owner", owner)
    layer.adopts_layers = True
    return layer, [list(routes.values())]


@contextmanager
def adopting(parent: Any, snapshot: Snapshot) -> Iterator[None]:
    """Each Layer that is called becomes `parent`'s, and is in evaluation mode until restored."""
    layer_type, thread = sys.modules["paddle"].nn.Layer, threading.get_ident()
    call, known = layer_type.__call__, set(parent.sublayers(include_self=True))

    def adopt_and_call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread and layer not in known:
            parent.add_sublayer(f"adopted_{len(known)}", layer)
            known.update(layer.sublayers(include_self=True))
            snapshot.evaluate(layer)
        return call(layer, *args, **kwargs)

    layer_type.__call__ = adopt_and_call
    try:
        yield
    finally:
        layer_type.__call__ = call
