"""Make a model of a few ONNX nodes, as the emitter fits them to a target."""

import onnx_ir as ir

from onnxbase import open_session
from p2o_ext.builder.assemble import assemble
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.legalize.legalizer import Legalizer
from p2o_ext.targets import resolve_target


def emitted(emit, feed, target=None, without=(), dynamic=False):
    """`emit` takes the emitter and a value for each array. `dynamic` frees their first axes."""
    g = Emitter(resolve_target(target, 17, without), Legalizer())
    inputs = {}
    for position, x in enumerate(feed):
        dims = g.symbols.fill((None, *x.shape[1:]) if dynamic else x.shape)
        inputs[f"x{position}"] = Value(ir.DataType.from_numpy(x.dtype), dims, f"x{position}")
    return ir.to_proto(assemble(g, inputs, {"out": emit(g, *inputs.values())}, {}))


def run(model, feed):
    named = {f"x{position}": x for position, x in enumerate(feed)}
    return open_session(model.SerializeToString()).run(None, named)[0]
