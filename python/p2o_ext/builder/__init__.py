"""The ONNX graph under construction: typed values, and the emitter that adds nodes."""
