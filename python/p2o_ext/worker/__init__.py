"""The subprocesses in which Paddle, paddle2onnx and the runtimes run: they can crash or hang."""
