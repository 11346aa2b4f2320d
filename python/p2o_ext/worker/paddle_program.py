"""A saved model in Paddle's executor. The check of a live Layer uses it outside the worker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

Array = NDArray[Any]


class PaddleProgram:
    """Paddle must be in static mode, for the model's own format, whenever this is used."""

    def __init__(self, place: Any, prefix: str, **files: str | None) -> None:
        """A `place` of None is the current device. The rest is for load_inference_model."""
        self._executor, self._scope = paddle.static.Executor(place), paddle.static.Scope()
        with paddle.static.scope_guard(self._scope):
            loaded = paddle.static.load_inference_model(prefix, self._executor, **files)
        self.program, _, outputs = loaded
        self._is_legacy = hasattr(self.program, "desc")
        self._fetch: list[Any] = [var.name for var in outputs] if self._is_legacy else []
        self._weights: list[str] = []

    def prepare(self, places: list[Any] | None = None) -> None:
        """Once, before it runs. A PIR program returns the values at `places`, or its outputs."""
        if self._is_legacy:
            self._weights = _prepare_legacy(self.program)
        else:
            self._weights, self._fetch = _prepare_pir(self.program, places)

    def change_weights(self, change: Callable[[str, Array], Array]) -> None:
        for name in self._weights:
            if (tensor := self._scope.var(name).get_tensor())._is_initialized():
                tensor.set(change(name, np.array(tensor)), self._executor.place)

    def run(self, feed: Mapping[str, Array], names: Sequence[str] | None = None) -> list[Array]:
        """A legacy program can return other variables, by their `names`."""
        fetch = list(names) if names and self._is_legacy else self._fetch
        with paddle.static.scope_guard(self._scope):
            tensors = self._executor.run(self.program, dict(feed), fetch, return_numpy=False)
        return list(map(np.array, tensors))


def _prepare_legacy(program: Any) -> list[str]:
    """Returns the names of the weights."""
    block = program.global_block()
    for index, op in reversed(list(enumerate(block.ops))):
        if op.type == "feed":  # Published models declare sizes that their users do not feed.
            block.var(op.output("Out")[0]).desc.set_need_check_feed(False)
        elif op.type == "fetch":
            block._remove_op(index)
    return [var.name for var in program.list_vars() if paddle.static.io.is_persistable(var)]


def _prepare_pir(program: Any, places: list[Any] | None) -> tuple[list[str], list[Any]]:
    """Returns the names of the weights, and what to ask the executor for."""
    block = program.global_block()
    by_name = defaultdict(list)
    for op in block.ops:
        by_name[op.name()].append(op)
    outputs = sorted(by_name["pd_op.fetch"], key=lambda op: op.attrs()["col"])
    outputs = outputs or by_name["builtin.shadow_output"]
    with paddle.static.program_guard(program):
        if places is not None:
            values = [_copy(by_name[name], *place) for name, *place in places]
        else:
            values = [op.operand_source(0) for op in outputs]
        for op in (*by_name["pd_op.fetch"], *by_name["builtin.shadow_output"]):
            block.remove_op(op)
        paddle.pir.reset_insertion_point_to_end()
        # The executor would return a value that is asked for twice only once.
        values = [paddle.assign(value) for value in values]
    weights = [op.attrs()["parameter_name"] for op in by_name["builtin.parameter"]]
    return weights, values


def _copy(ops: list[Any], count: int, ordinal: int, result: int) -> Any:
    """Right after the op, because a later one may overwrite the value."""
    if len(ops) != count:
        raise LookupError("Paddle changed the program's ops when it loaded it")
    paddle.pir.set_insertion_point_after(ops[ordinal])
    return paddle.assign(ops[ordinal].result(result))
