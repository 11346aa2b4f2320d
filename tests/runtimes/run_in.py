"""Run a model of one input and one output in another runtime, under that runtime's Python.

python run_in.py TARGET MODEL.onnx INPUT.npy OUTPUT.npy
"""

import os
import sys

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # OpenVINO then falls back to a stub.


def onnxruntime(model, x):
    import onnxruntime as ort

    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def openvino(model, x):
    import openvino as ov

    return ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0]


def opencv(model, x):
    import cv2

    net = cv2.dnn.readNetFromONNX(model)
    net.setInput(x)
    return net.forward()


def mnn(model, x):
    import _tools  # MNN.tools, which wraps it, sends a usage log.
    from MNN import expr, nn

    converted = f"{model}.mnn"
    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", model, "--MNNModel", converted])
    module = nn.load_module_from_file(converted, [], [], precision_mode=expr.PrecisionMode.High)
    [y] = module.forward([expr.const(x, x.shape, expr.NCHW)])
    y = expr.convert(y, expr.NCHW)
    return np.array(y.read())


if __name__ == "__main__":
    target, model, given, result = sys.argv[1:]
    run = {f.__name__: f for f in (onnxruntime, openvino, opencv, mnn)}[target.partition("-")[0]]
    np.save(result, run(model, np.load(given)))
