"""From the emitted nodes to a checked ONNX file."""
