"""The walk that turns each op of a Program into ONNX nodes."""
