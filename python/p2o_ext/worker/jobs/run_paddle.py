"""Job: have Paddle load a saved model, and run it on its CPU kernels."""

from __future__ import annotations

import contextlib
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from p2o_ext.worker.jobs import attention, load_ops
from p2o_ext.worker.jobs.jitter import Jitter
from p2o_ext.worker.server import summary


def run(
    model: dict[str, Any],
    libraries: list[str],
    inputs: list[str],
    feed: str,
    fetch: list[Any] | None,
    jitter: int,
    results: str,
) -> dict[str, str]:
    """Returns {}, or an `error` if the model cannot be loaded.

    `fetch` is None for the outputs. Otherwise it lists names of a legacy program's variables, or
    places in a PIR program. `jitter`, unless 0, seeds a disturbance of the inputs and weights.
    """
    for library in libraries:
        load_ops.run(library)
    logging.disable(logging.WARNING)  # They would be taken for the cause of a crash.
    paddle.enable_static()
    paddle.seed(0)  # Each run draws the same random numbers.
    scope, disturbed = paddle.static.Scope(), Jitter(jitter)
    with _mode(model["is_legacy"]), paddle.static.scope_guard(scope):
        executor = paddle.static.Executor(paddle.CPUPlace())
        try:
            program, outputs = _load(model, executor, Path(results).parent)
        except Exception as error:
            return {"error": summary(error)}
        prepare = _prepare_legacy if model["is_legacy"] else _prepare_pir
        weights, wanted = prepare(program, outputs, fetch)
        if model["attention_mark"] and not model["is_legacy"]:
            attention.replace_stand_ins(program, model["attention_mark"])
        for name in weights if jitter else ():
            if (tensor := scope.var(name).get_tensor())._is_initialized():
                tensor.set(disturbed(np.array(tensor)), paddle.CPUPlace())
        with np.load(feed) as given:
            arrays = dict(zip(inputs, map(disturbed, given.values()), strict=True))
        tensors = executor.run(program, arrays, wanted, return_numpy=False)
    np.savez(results, *map(np.array, tensors))
    return {}


def _mode(is_legacy: bool) -> contextlib.AbstractContextManager[Any]:
    """Paddle 3 runs a legacy file in its old executor: its translation loses attributes."""
    if not hasattr(paddle.pir_utils, "OldIrGuard"):
        return contextlib.nullcontext()
    paddle.set_flags({"FLAGS_enable_pir_in_executor": not is_legacy})
    guard: contextlib.AbstractContextManager[Any]
    guard = paddle.pir_utils.OldIrGuard() if is_legacy else paddle.pir_utils.IrGuard()
    return guard


def _load(model: dict[str, Any], executor: Any, scratch: Path) -> tuple[Any, list[Any]]:
    file = Path(model["program"])
    if model["is_legacy"] and model["attention_mark"]:
        description = paddle.base.core.ProgramDesc(file.read_bytes())
        attention.replace_in_legacy(description)
        file = scratch / "attention.pdmodel"
        file.write_bytes(description.serialize_to_string())
    program, _, outputs = paddle.static.load_inference_model(
        model["weights_folder"],
        executor,
        model_filename=str(file),
        params_filename=model["weights_file"],
    )
    return program, outputs


def _prepare_legacy(
    program: Any, outputs: list[Any], fetch: list[str] | None
) -> tuple[list[str], list[Any]]:
    """The names of the weights, and what to ask the executor for."""
    block = program.global_block()
    for index, op in reversed(list(enumerate(block.ops))):
        if op.type == "feed":  # Published models declare sizes that their users do not feed.
            block.var(op.output("Out")[0]).desc.set_need_check_feed(False)
        elif op.type == "fetch" and fetch is not None:
            block._remove_op(index)
    weights = [var.name for var in program.list_vars() if paddle.static.io.is_persistable(var)]
    return weights, outputs if fetch is None else fetch


def _prepare_pir(
    program: Any, outputs: list[Any], fetch: list[Any] | None
) -> tuple[list[str], list[Any]]:
    block = program.global_block()
    by_name = defaultdict(list)
    for op in block.ops:
        by_name[op.name()].append(op)
    ends = sorted(by_name["pd_op.fetch"], key=lambda op: op.attrs()["col"])
    ends = ends or by_name["builtin.shadow_output"]
    with paddle.static.program_guard(program):
        if fetch is not None:
            values = [_copy(by_name[name], *place) for name, *place in fetch]
        else:
            values = [op.operand_source(0) for op in ends]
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
