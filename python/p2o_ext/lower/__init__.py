"""Lowering: the only stage that crosses from Paddle ops to ONNX nodes."""
