"""Convert a saved model into an ONNX graph in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from p2o_ext import _core
from p2o_ext._core import Unsupported
from p2o_ext.builder.assemble import assemble
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.legalizer import Legalizer, padder_of
from p2o_ext.lower.converter import Converter, OpSource
from p2o_ext.lower.graph_io import GraphIO, make_graph_io
from p2o_ext.lower.lowered_value import PART_DTYPES, Complex, LoweredValue, placeholder
from p2o_ext.lower.padded_outputs import as_outputs, count_name
from p2o_ext.lower.rules import Rules
from p2o_ext.options import Options
from p2o_ext.program import Op, Program, TensorType, Var
from p2o_ext.progress import progress
from p2o_ext.read.model import SavedModel
from p2o_ext.results import Blocker, OpInfo, Precision, TensorInfo
from p2o_ext.targets import Target


@dataclass(frozen=True)
class Conversion:
    #: Incomplete, and not to be written, if there are blockers.
    model: ir.Model
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    ops: tuple[OpInfo, ...]
    blockers: tuple[Blocker, ...]
    warnings: tuple[str, ...]
    #: The first exception that a user's rule raised.
    cause: BaseException | None
    precision: Precision | None = None


def lower(
    model: SavedModel,
    original: Program,
    target: Target,
    options: Options,
    rules: Rules,
    scratch: Path,
) -> Conversion:
    """`original` is the model's program before the passes. Its ops are those that are reported."""
    body = model.program.body
    emitter = Emitter(target, Legalizer(peepholes=options.fuse), options.fold_constants)
    graph_io = make_graph_io(emitter, model, options)
    with progress("Converting", sum(1 for _ in body.all_ops()), "op") as advance:
        converter = Converter(model, emitter, rules, scratch, lambda: advance(1))
        results = converter.block(body, graph_io.arguments)
    blockers = [
        *graph_io.blockers,
        *_input_blockers(emitter, graph_io),
        *converter.blockers.values(),
    ]
    outputs = _outputs(emitter, graph_io, zip(results, body.yields, strict=True), blockers)
    onnx_model = assemble(emitter, graph_io.inputs, outputs, graph_io.axis_names)
    ops = _op_counts(_original_sources(original, model.program, converter), rules)
    warnings = [*model.notes, *graph_io.warnings, *dict.fromkeys(emitter.warnings)]
    warnings += [
        f"{entry.op} has no rule in p2o_ext, so the paddle2onnx that you installed converted it. "
        "Export with verify=True (--verify) to compare it with Paddle."
        for entry in ops
        if entry.source == "host"
    ]
    return Conversion(
        onnx_model,
        inputs=tuple(map(_tensor_info, onnx_model.graph.inputs)),
        outputs=tuple(map(_tensor_info, onnx_model.graph.outputs)),
        ops=ops,
        blockers=tuple(blockers),
        warnings=tuple(warnings),
        cause=converter.cause,
    )


def _input_blockers(emitter: Emitter, graph_io: GraphIO) -> Iterator[Blocker]:
    profile = emitter.target.profile
    for name, value in graph_io.inputs.items():
        if (dtype := value.dtype.numpy().name) in profile.no_inputs:
            is_own = value in graph_io.arguments
            remedy = "save the model with another dtype" if is_own else "leave out preprocess"
            reason = f"{profile.name} takes no {dtype} input; {remedy}"
            yield Blocker("input", name, reason, None)
        elif 0 in (value.dims or ()) and "empty" in profile.never.get("any", ()):
            yield Blocker("input", name, f"{profile.name} takes no empty input", None)
        elif "fixed_inputs" in profile.quirks and fixed(value.dims) is None:
            yield Blocker("input", name, f"{profile.name} needs fixed sizes", None)


def _outputs(
    emitter: Emitter,
    graph_io: GraphIO,
    results: Iterable[tuple[LoweredValue, Var]],
    blockers: list[Blocker],
) -> dict[str, Value]:
    """By name: the model's own, then the counts of those that are padded."""
    own: dict[str, Value] = {}
    counts: dict[str, Value] = {}
    taken = {*graph_io.inputs, *graph_io.output_names}
    for name, (result, var) in zip(graph_io.output_names, results, strict=True):
        emitter.op_name, emitter.label = "fetch", name
        try:
            value, count = _tensor_of_known_rank(result), None
            if (padder := padder_of(emitter)) and value.padded:
                if count_name(name) in taken:
                    raise Unsupported(
                        f"its count needs the name {count_name(name)}, which is taken"
                    )
                value, count = as_outputs(padder, value, var)
            is_new = value.producer() in emitter.nodes and value not in own.values()
            own[name] = value if is_new or blockers else emitter.copy(value)
            if count:
                counts[count_name(name)] = emitter.copy(count)
        except Unsupported as error:
            blockers.append(Blocker("fetch", name, str(error), None))
            own[name] = _stand_in(emitter, var)
    return own | counts


def _tensor_of_known_rank(result: LoweredValue) -> Value:
    if isinstance(result, Complex) or (isinstance(result, Value) and result.dtype in PART_DTYPES):
        raise Unsupported("the output is complex, which runtimes lack; return paddle.as_real of it")
    if not isinstance(result, Value):
        raise Unsupported("the output is not a tensor; stack or concatenate it before returning it")
    if result.dims is None:
        raise Unsupported(
            "the output's rank depends on a branch or loop, which ONNX does not allow"
        )
    return result


def _stand_in(emitter: Emitter, var: Var) -> Value:
    value = placeholder(emitter, var.type if isinstance(var.type, TensorType) else None)
    return value if isinstance(value, Value) else Value(ir.DataType.FLOAT, ())


def _tensor_info(value: ir.Value) -> TensorInfo:
    assert value.name
    assert value.dtype
    shape = tuple(size if isinstance(size, int) else size.value for size in value.shape or ())
    return TensorInfo(value.name, value.dtype.numpy().name, shape)


def _original_sources(original: Program, lowered: Program, by: Converter) -> dict[Op, OpSource]:
    """A fused op has the highest rung of its replacement, and an op that is gone its own lowest."""
    found: dict[str, OpSource] = {}
    for op, source in sorted(by.sources.items(), key=lambda entry: entry[1][1] or 0):
        found |= dict.fromkeys((op.label, *op.replaces), source)
    kept, table = {op.label for op in lowered.body.all_ops()}, _core.table()
    kept |= {blocker.place for blocker in by.blockers.values()}
    for op in original.body.all_ops():
        if op.label not in kept and op.name in table:
            found.setdefault(op.label, ("table", min(table[op.name].rungs)))
    return {op: found[op.label] for op in original.body.all_ops() if op.label in found}


def _op_counts(sources: Mapping[Op, OpSource], rules: Rules) -> tuple[OpInfo, ...]:
    counts = Counter(
        (rules.registered_as(op.name) if source == "user" else op.name, source, rung)
        for op, (source, rung) in sources.items()
        if op.is_custom or "." not in op.name
    )
    ops = (OpInfo(name, count, source, rung) for (name, source, rung), count in counts.items())
    return tuple(sorted(ops, key=lambda entry: (entry.op, entry.source, entry.rung or 0)))
