"""Bounds on what a model may ask for, far above real models. docs/model-files.md lists them."""

PROGRAM_BYTES = 256 * 2**20
OPS = 200_000
NESTING = 32
RANK = 16
ONNX_NODES = 1_000_000
PADDED_ELEMENTS = 2**28
UNROLLED_TRIPS = 128
#: Larger constants stay on disk until the model is written.
ELEMENTS_IN_MEMORY = 2**16
