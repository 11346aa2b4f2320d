"""Respell the numbers of a legacy program that Paddle 3's translation would misread."""

from __future__ import annotations

from typing import Any

from p2o_ext.worker.jobs.native import paddle_core

_PADDLE_3 = 3_000_000
_BEFORE_THE_START = -(2**31) + 1
#: A slicing op -> the attribute that holds its steps.
_STEPS = {"strided_slice": "strides", "set_value": "steps"}


def respell(program: Any) -> None:
    for number in range(program.num_blocks()):
        block = program.block(number)
        ops = [block.op(index) for index in range(block.op_size())]
        constants = {op.output("Out")[0]: op for op in ops if op.type() == "fill_constant"}
        for index, op in reversed(list(enumerate(ops))):  # Inserting moves the later ops.
            if op.type() == "fill_constant":
                _keep_all_digits(block, index, op)
            elif op.type() in _STEPS and program._version() < _PADDLE_3:
                _open_backward_ends(block, index, op, constants)


def _keep_all_digits(block: Any, index: int, fill: Any) -> None:
    """The exact number is in `str_value`, and translation reads only the float32 `value`."""
    types = paddle_core().VarDesc.VarType
    text = fill.attr("str_value") if fill.has_attr("str_value") else ""
    if not text or fill.inputs().get("ValueTensor"):
        return
    dtype = types(fill.attr("dtype"))
    if dtype not in (types.INT32, types.INT64, types.FP64):
        return
    exact = int(text) if dtype != types.FP64 and text.lstrip("-").isdigit() else float(text)
    if abs(exact - fill.attr("value")) > 0:
        fill.set_input("ValueTensor", [_insert_constant(block, index, exact)])


def _open_backward_ends(block: Any, index: int, op: Any, constants: dict[str, Any]) -> None:
    """Paddle 2 saves x[::-1] with an end of -1, which in Paddle 3 selects nothing."""

    def numbers(attribute: str) -> list[float | None]:
        names = op.inputs().get(f"{attribute.capitalize()}TensorList")
        if names:
            return [constants[name].attr("value") if name in constants else None for name in names]
        return [] if op.inputs().get(f"{attribute.capitalize()}Tensor") else op.attr(attribute)

    pairs = zip(numbers("ends"), numbers(_STEPS[op.type()]), strict=False)
    for position in [i for i, (end, step) in enumerate(pairs) if end == -1 and (step or 0) < 0]:
        if names := op.inputs().get("EndsTensorList"):
            names[position] = _insert_constant(block, index, _BEFORE_THE_START)
            op.set_input("EndsTensorList", names)
        else:
            ends = op.attr("ends")
            ends[position] = _BEFORE_THE_START
            op._set_attr("ends", ends)


def _insert_constant(block: Any, index: int, number: float) -> str:
    core = paddle_core()
    types = core.VarDesc.VarType
    dtype = types.INT64 if isinstance(number, int) else types.FP64
    name = f"p2o_ext.number.{block.id}.{block.op_size()}"
    var = block.var(name.encode())
    var.set_type(types.DENSE_TENSOR)
    var.set_dtype(dtype)
    var.set_shape([1])
    op = block._insert_op(index)
    op.set_type("assign_value")
    op.set_output("Out", [name])
    op._set_int32_attr("dtype", int(dtype))
    op._set_int32s_attr("shape", [1])
    op._set_scalars_attr("values", [core.Scalar(number)])
    return name
