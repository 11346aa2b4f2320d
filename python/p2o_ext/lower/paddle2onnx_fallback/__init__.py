"""The bridge to paddle2onnx, the last resort for an op without a rule."""
