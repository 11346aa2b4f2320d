"""Convert a saved model into an ONNX graph in memory."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from p2o_ext.finish.assemble import assemble
from p2o_ext.graph.emitter import Emitter, Target
from p2o_ext.lower.bound import placeholder, tensor
from p2o_ext.lower.rules import Rules
from p2o_ext.lower.walk import Walk
from p2o_ext.options import Options
from p2o_ext.read.model import SavedModel
from p2o_ext.results import Blocker, OpInfo


@dataclass(frozen=True)
class Conversion:
    model: ir.Model
    ops: tuple[OpInfo, ...]
    blockers: tuple[Blocker, ...]


def convert(saved: SavedModel, options: Options, rules: Rules, scratch: Path) -> Conversion:
    program = saved.program
    emitter = Emitter(Target(options.opset, dict.fromkeys(options.without, "`without` rules out")))
    inputs = [tensor(placeholder(emitter, var.type)) for var in program.body.arguments]
    walk = Walk(saved, emitter, rules, scratch, lambda: None)
    outputs = emitter.as_outputs(list(map(tensor, walk.block(program.body, inputs))))
    named_inputs = dict(zip(program.input_names, inputs, strict=True))
    model = assemble(
        emitter, named_inputs, dict(zip(program.output_names, outputs, strict=True)), {}
    )
    counts = Counter((op.name, *source) for op, source in walk.sources.items())
    ops = tuple(OpInfo(name, count, source, rung) for (name, source, rung), count in counts.items())
    return Conversion(model, ops, tuple(walk.blockers.values()))
