"""Convert a saved model into an ONNX graph in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from p2o_ext._core import Unsupported
from p2o_ext.cli.progress import progress
from p2o_ext.finish.assemble import assemble
from p2o_ext.graph.emitter import Emitter
from p2o_ext.graph.merging import MergingEmitter
from p2o_ext.graph.value import Value
from p2o_ext.lower.bound import PART_DTYPES, Bound, Complex, placeholder
from p2o_ext.lower.ends import Ends, make_ends
from p2o_ext.lower.fused_walk import FusedWalk
from p2o_ext.lower.padding import Padder
from p2o_ext.lower.padding.outputs import as_outputs, count_name
from p2o_ext.lower.rules import Rules
from p2o_ext.lower.walk import Converter
from p2o_ext.options import Options
from p2o_ext.program import Op, TensorType, Var
from p2o_ext.program.patterns import fuse
from p2o_ext.read.given import GivenModel
from p2o_ext.results import Blocker, OpInfo, TensorInfo
from p2o_ext.targets import resolve_target
from p2o_ext.targets.cautions import cautions

_DEFORM_CONV_NOTICE = (
    "The model uses ONNX DeformConv. onnxruntime has it from 1.25, OpenVINO has it, and TensorRT "
    "from 10.1 as a plugin; older onnxruntime, MNN, RKNN and OpenCV do not. For a decomposition "
    'into standard ops, pass without=["DeformConv"] (--without DeformConv), a target, or an opset '
    "below 19."
)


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


def convert(given: GivenModel, options: Options) -> Conversion:
    saved = given.saved
    target = resolve_target(
        options.target, options.opset, list(options.without), options.static_shapes
    )
    if options.fuse:
        fused = fuse(saved.program, saved.weights, given.rules.ops, target, options.fp16)
        saved = replace(saved, program=fused)
    body = saved.program.body
    emitter = (MergingEmitter if options.fuse else Emitter)(target, options.fold_constants)
    emitter.padder = Padder(emitter) if target.static_shapes else None
    ends = make_ends(saved.program, _for_kept_inputs(given, options), emitter.symbols)
    with progress("Converting", sum(1 for _ in body.all_ops()), "op") as advance:
        walk = FusedWalk(saved, emitter, given.rules, given.scratch, lambda: advance(1))
        results = walk.block(body, list(ends.inputs.values()))
    if walk.is_blocked_by_fusion:  # The ops may convert one by one, or else be named one by one.
        return convert(given, replace(options, fuse=False))

    blockers = [*_input_blockers(emitter, ends), *walk.blockers.values()]
    outputs = _outputs(emitter, ends, zip(results, body.yields, strict=True), blockers)
    model = assemble(emitter, ends.inputs, outputs, ends.axis_names)
    ops = _op_counts(walk.original_sources(given.saved.program.body), given.rules)
    return Conversion(
        model,
        inputs=tuple(map(_tensor_info, model.graph.inputs)),
        outputs=tuple(map(_tensor_info, model.graph.outputs)),
        ops=ops,
        blockers=tuple(blockers),
        warnings=(
            *saved.notes,
            *ends.warnings,
            *dict.fromkeys(emitter.warnings),
            *cautions(model.graph, target),
            *_warnings(model, ops, options),
        ),
        cause=walk.cause,
    )


def _for_kept_inputs(given: GivenModel, options: Options) -> Options:
    """The shape of an input that a cut has dropped may still be given."""
    if not (given.whole and options.input_shapes):
        return options
    dropped = set(given.whole.input_names) - set(given.saved.program.input_names)
    shapes = {name: shape for name, shape in options.input_shapes.items() if name not in dropped}
    return replace(options, input_shapes=shapes)


def _input_blockers(emitter: Emitter, ends: Ends) -> Iterator[Blocker]:
    profile = emitter.target.profile
    for name, value in ends.inputs.items():
        if (dtype := value.element.numpy().name) in profile.no_inputs:
            reason = f"{profile.name} takes no {dtype} input; save the model with another dtype"
            yield Blocker("input", name, reason, None)
        elif 0 in (value.dims or ()) and "empty" in profile.never.get("any", ()):
            yield Blocker("input", name, f"{profile.name} takes no empty input", None)


def _outputs(
    emitter: Emitter, ends: Ends, results: Iterable[tuple[Bound, Var]], blockers: list[Blocker]
) -> dict[str, Value]:
    """By name: the model's own, then the counts of those that are padded."""
    own: dict[str, Value] = {}
    counts: dict[str, Value] = {}
    taken = {*ends.inputs, *ends.output_names}
    for name, (result, var) in zip(ends.output_names, results, strict=True):
        emitter.op_name, emitter.label = "fetch", name
        try:
            value, count = _tensor_of_known_rank(result), None
            if emitter.padder and value.padded:
                if count_name(name) in taken:
                    raise Unsupported(
                        f"its count needs the name {count_name(name)}, which is taken"
                    )
                value, count = as_outputs(emitter.padder, value, var)
            is_new = value.producer() in emitter.nodes and value not in own.values()
            own[name] = value if is_new or blockers else emitter.copy(value)
            if count:
                counts[count_name(name)] = emitter.copy(count)
        except Unsupported as error:
            blockers.append(Blocker("fetch", name, str(error), None))
            own[name] = _stand_in(emitter, var)
    return own | counts


def _tensor_of_known_rank(result: Bound) -> Value:
    if isinstance(result, Complex) or (isinstance(result, Value) and result.element in PART_DTYPES):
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


def _op_counts(sources: Mapping[Op, Converter], rules: Rules) -> tuple[OpInfo, ...]:
    counts = Counter(
        (rules.registered_as(op.name) if source == "user" else op.name, source, rung)
        for op, (source, rung) in sources.items()
        if "." not in op.name
    )
    ops = (OpInfo(name, count, source, rung) for (name, source, rung), count in counts.items())
    return tuple(sorted(ops, key=lambda entry: (entry.op, entry.source, entry.rung or 0)))


def _warnings(model: ir.Model, ops: tuple[OpInfo, ...], options: Options) -> list[str]:
    warnings = [
        f"{entry.op} was converted by paddle2onnx, since p2o_ext has no rule for it, so the "
        "result has not been checked against Paddle. Export with verify=True (--verify)."
        for entry in ops
        if entry.source == "host"
    ]
    if options.target is None and any(n.op_type == "DeformConv" for n in model.graph.all_nodes()):
        warnings.append(_DEFORM_CONV_NOTICE)
    return warnings
