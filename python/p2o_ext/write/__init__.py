"""From a finished ONNX model to a checked file in place."""
