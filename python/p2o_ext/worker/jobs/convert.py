"""Job: have paddle2onnx convert a program without weights."""

from __future__ import annotations

import base64

from p2o_ext.worker.jobs.native import paddle2onnx_core


def run(program: str, opset: int) -> str:
    """The ONNX model in base64. It declares a higher opset if the program needs one."""
    # Left to raise the opset, paddle2onnx tells which it needs; otherwise it aborts.
    raise_opset, experimental_ops = True, True
    verbose = checker = optimizer = fp16 = False
    model = paddle2onnx_core().export(
        *(program, "", opset, raise_opset, verbose, checker, experimental_ops, optimizer),
        *({}, "onnxruntime", "", "", fp16),
    )
    return base64.b64encode(model).decode()
