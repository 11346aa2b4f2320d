"""The subprocess in which Paddle and paddle2onnx run: they end their process on errors."""
