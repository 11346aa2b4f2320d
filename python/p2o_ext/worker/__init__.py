"""The subprocesses in which Paddle, paddle2onnx and the runtimes run: they can crash or hang."""

#: Under `p2o-ext as-paddle2onnx`: the folder of the paddle2onnx that is really p2o_ext.
STAND_IN_VARIABLE = "P2O_EXT_STAND_IN"
STAND_IN_VERSION = "2.1.0+p2o.ext"
