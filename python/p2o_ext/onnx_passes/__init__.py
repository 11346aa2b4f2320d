"""Passes over the ONNX model. pipeline.py lists them."""
