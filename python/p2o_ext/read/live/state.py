"""Trace or run a Layer in evaluation mode, and leave it and Paddle as they were."""

from __future__ import annotations

import random
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

# Paddle traces a layer through state that all threads share.
_tracing = threading.RLock()


def is_layer(model: object) -> bool:
    paddle = sys.modules.get("paddle")  # Whoever has a Layer has imported it.
    return isinstance(model, getattr(getattr(paddle, "nn", None), "Layer", ()))


class Snapshot:
    """Layers' attributes and tensors. A streaming model or a cache changes them as it runs."""

    def __init__(self) -> None:
        #: By the id of a container or tensor: it, and a copy of what it held.
        self._held: dict[int, tuple[Any, Any]] = {}

    def add(self, item: Any) -> None:
        if is_layer(item):
            item = vars(item)
        if id(item) in self._held:
            return
        if isinstance(item, sys.modules["paddle"].Tensor):
            if item._is_initialized() and item.is_dense():
                self._held[id(item)] = item, np.array(item)
        elif isinstance(item, dict | list | set | deque | tuple):
            self._held[id(item)] = item, _contents(item)
            for inner in item.values() if isinstance(item, dict) else item:
                self.add(inner)

    def evaluate(self, layer: Any) -> None:
        """Adds the layer, and then puts it in evaluation mode."""
        self.add(layer)
        for part in layer.sublayers(include_self=True):
            part.training = False

    def restore(self) -> None:
        for item, before in self._held.values():
            if isinstance(before, np.ndarray):
                now = np.array(item)
                if (now.shape, now.tobytes()) != (before.shape, before.tobytes()):
                    copy = sys.modules["paddle"].to_tensor(before, place=item.place)
                    copy._share_underline_tensor_to(item)
            elif list(map(id, _contents(item))) != list(map(id, before)):
                item.clear()
                if isinstance(item, dict):
                    item.update(dict(zip(before[::2], before[1::2], strict=True)))
                else:
                    (item.update if isinstance(item, set) else item.extend)(before)


def _contents(container: Any) -> list[Any]:
    """A dict's keys and values alternate."""
    is_dict = isinstance(container, dict)
    return [x for pair in container.items() for x in pair] if is_dict else list(container)


@contextmanager
def evaluating(layer: Any, tensors: Iterable[Any] = ()) -> Iterator[Snapshot]:
    """`tensors` are those that it reads without holding them."""
    with _tracing, sys.modules["paddle"].base.dygraph.guard(), random_state_kept():
        snapshot = Snapshot()
        try:
            # The Layer that stands for a function is ours, and keeps the Layers that it adopts.
            if is_layer(layer):
                for own in layer.children() if hasattr(layer, "adopts_layers") else [layer]:
                    snapshot.evaluate(own)
            snapshot.add(list(tensors))
            yield snapshot
        finally:
            snapshot.restore()


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Of Paddle's current device, of NumPy and of Python."""
    paddle = sys.modules["paddle"]
    with ExitStack() as stack:
        stack.callback(paddle.set_rng_state, paddle.get_rng_state())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        yield
