"""Convert each op of a program with the first source that has a rule for it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from p2o_ext import _core, limits
from p2o_ext._core import Unsupported
from p2o_ext.builder import subgraphs
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.inference import MISFIT
from p2o_ext.builder.value import Value
from p2o_ext.errors import ExportError, InternalError
from p2o_ext.legalize.legalizer import padder_of
from p2o_ext.lower import containers, control_flow
from p2o_ext.lower.complex import ComplexOps, is_involved
from p2o_ext.lower.lowered_value import LoweredValue, Operand, placeholder, without_arrays
from p2o_ext.lower.padded_rows import Rows
from p2o_ext.lower.paddle2onnx_fallback.bridge import Fallback, UnknownOp
from p2o_ext.lower.rule_builder import BrokenRule, apply_rule
from p2o_ext.lower.rules import Rule, Rules
from p2o_ext.lower.tensor_array import TensorArray
from p2o_ext.program import Block, ListType, Op, TensorType, Type, Var
from p2o_ext.read.model import SavedModel
from p2o_ext.results import Blocker

#: Who converted an op ("user", "table" or "host"), and on which rung.
OpSource = tuple[str, int | None]


def result_name(op: Op, position: int, item: int | None = None) -> str:
    """The ONNX name of an op's result, or of one item of a result that is a list."""
    return f"{op.label}:{position}" if item is None else f"{op.label}:{position}.{item}"


class Converter:
    def __init__(
        self,
        model: SavedModel,
        emitter: Emitter,
        rules: Rules,
        scratch: Path,
        on_op: Callable[[], object],
    ) -> None:
        self.sources: dict[Op, OpSource] = {}
        self.blockers: dict[Op, Blocker] = {}
        #: The first exception that a user's rule raised.
        self.cause: BaseException | None = None
        self._model, self._emitter, self._rules, self._on_op = model, emitter, rules, on_op
        self._table = _core.table()
        self._fallback = Fallback(model.program.version, scratch)
        self._control_flow = control_flow.ControlFlow(emitter, self.block)
        self._lowered: dict[Var, LoweredValue] = {}
        self._weights: dict[str, Value] = {}
        self._op_names = {op.name for op in model.program.body.all_ops()}

    def block(self, block: Block, arguments: Sequence[LoweredValue]) -> list[LoweredValue]:
        emitter = self._emitter
        outer = emitter.op_name, emitter.label
        self._lowered.update(zip(block.arguments, arguments, strict=True))
        try:
            for op in block.ops:
                emitter.op_name, emitter.label = op.name, op.label
                is_new = op not in self.sources and op not in self.blockers
                self._lowered.update(zip(op.results, self._op(op), strict=True))
                if is_new:
                    self._on_op()
        finally:
            emitter.op_name, emitter.label = outer
        return [self._lookup(var) for var in block.yields]

    def _lookup(self, var: Var | None) -> LoweredValue:
        name = self._model.program.parameters.get(var) if var else None
        if name is None:
            return self._lowered.get(var) if var else None
        if name not in self._weights:
            weight = self._model.program.computed_weights.get(name) or self._model.weights[name]
            tensor: ir.TensorProtocol = ir.LazyTensor(
                lambda: ir.Tensor(weight.read()), weight.dtype, ir.Shape(weight.shape)
            )
            if weight.size <= limits.ELEMENTS_IN_MEMORY:
                tensor = ir.Tensor(weight.read())
            self._weights[name] = self._emitter.weight(tensor, name)
        return self._weights[name]

    def _op(self, op: Op) -> list[LoweredValue]:
        """An op that fails gets placeholders as results, so that every blocker is found."""
        operands = list(map(self._lookup, op.operands))
        first_node = len(self._emitter.nodes)
        try:
            results, self.sources[op] = self._convert(op, operands)
        except (Unsupported, BrokenRule) as error:
            self.sources.pop(op, None)
            self.blockers[op] = self._blocker(op, operands, error)
            return [placeholder(self._emitter, var.type) for var in op.results]
        self.blockers.pop(op, None)
        emitted = set(self._emitter.nodes[first_node:])
        for position, (result, var) in enumerate(zip(results, op.results, strict=True)):
            self._annotate(op, position, result, var.type, emitted)
        return results

    def _annotate(
        self, op: Op, position: int, result: LoweredValue, declared: Type, results: set[ir.Node]
    ) -> None:
        types = declared.items if isinstance(declared, ListType) else (declared,)
        values = result if isinstance(result, list) else [result]
        for item, (value, expected) in enumerate(zip(values, types, strict=False)):
            if not isinstance(value, Value) or value.producer() not in results:
                continue
            value.name = result_name(op, position, item if isinstance(result, list) else None)
            # Declared sizes are too often wrong to be trusted. A branch's rank may really vary.
            if value.dims is None and isinstance(expected, TensorType) and not op.blocks:
                value.dims = self._emitter.symbols.fill([None] * len(expected.shape))

    def _convert(self, op: Op, operands: list[LoweredValue]) -> tuple[list[LoweredValue], OpSource]:
        if op.refusal:
            raise Unsupported(op.refusal)
        used = [var.is_used for var in op.results]
        try:
            with self._emitter.atomically():
                by = self._by_parts if is_involved(op, operands) else self._by_first_source
                emitted, source = by(op, operands, used)
                results = [*emitted, *[None] * len(op.results)][: len(op.results)]
                for position, result in enumerate(results):
                    if used[position] and result is None and op.name != "unsaved_state":
                        raise Unsupported(
                            f"the model reads its result {position}, which is not converted"
                        )
                return results, source
        except (ExportError, Unsupported, BrokenRule, OSError, MemoryError):
            raise
        except Exception as error:
            raise InternalError.of(error, f" at {op.label}") from error

    def _by_parts(
        self, op: Op, operands: list[LoweredValue], used: list[bool]
    ) -> tuple[Sequence[LoweredValue], OpSource]:
        """For an op on complex tensors."""
        sources: list[OpSource] = [("table", None)]

        def convert_real(real_op: Op, real_operands: list[LoweredValue]) -> Sequence[LoweredValue]:
            results, sources[0] = self._by_first_source(real_op, real_operands, used)
            return results

        has_rule = any(rule.opset <= self._emitter.opset for rule in self._rules.ladder(op.name))
        complex_ops = ComplexOps(self._emitter, convert_real, self.block)
        return complex_ops.convert(op, operands, has_rule), sources[0]

    def _by_first_source(
        self, op: Op, operands: list[LoweredValue], used: list[bool]
    ) -> tuple[Sequence[LoweredValue], OpSource]:
        emitter = self._emitter
        if not op.is_custom:
            if op.name in control_flow.OPS:
                return self._control_flow.convert(op, operands), ("table", subgraphs.LOWEST_OPSET)
            if op.name in containers.LIST_OPS or op.name in containers.ARRAY_OPS:
                return containers.convert(emitter, op, operands), ("table", None)
            if op.name == "assign" and isinstance(operands[0], TensorArray):
                return operands, ("table", None)
            if op.name == "unsaved_state":
                return [None], ("table", None)
        plain = without_arrays(operands)
        if ladder := [rule for rule in self._rules.ladder(op.name) if rule.opset <= emitter.opset]:
            for rule in ladder:
                try:
                    with emitter.atomically():
                        return self._by_rule(rule, op, plain), ("user", rule.opset)
                except Unsupported:
                    if rule is ladder[-1]:
                        raise
        if op.name in self._table:
            return self._by_table(op, plain, used)
        return self._fallback.convert(emitter, op, plain, used), ("host", None)

    def _by_rule(self, rule: Rule, op: Op, operands: list[Operand]) -> list[Operand]:
        if op.name in self._table and not (rule.replaces or op.is_custom):
            self._emitter.warnings.append(
                f"{rule.op} has a built-in rule, and {rule} was used in its place. Pass "
                "replace=True to register_mapper if that is meant."
            )
        return apply_rule(self._emitter, rule, op, operands)

    def _by_table(
        self, op: Op, operands: list[Operand], used: list[bool]
    ) -> tuple[Sequence[LoweredValue], OpSource]:
        emitter, padder = self._emitter, padder_of(self._emitter)
        rows = padder and Rows.of(padder, op.name, operands)
        arguments = op.name, rows.operands if rows else operands, op.attributes, used
        lowered = None
        if emitter.target.profile.on_device_below:  # A form that never leaves the GPU comes first.
            on_device = emitter.for_target(replace(emitter.target, device_only=True))
            with suppress(Unsupported), emitter.atomically():
                lowered = _core.lower(on_device, *arguments)
        results, rung = lowered or _core.lower(emitter, *arguments)
        return list(map(rows.trimmed, results)) if rows else results, ("table", rung)

    def _blocker(self, op: Op, operands: list[LoweredValue], error: Exception) -> Blocker:
        reason, place = str(error), op.replaces[0] if op.replaces else op.label
        if reason.endswith(MISFIT):
            return Blocker(op.name, place, f"{_shapes(op, operands)} {MISFIT}", None)
        if op.refusal:  # The reader's prefix keeps every pass from taking it for the real op.
            return Blocker(op.name.removeprefix("legacy."), op.label, reason, None)
        if isinstance(error, BrokenRule):
            self.cause = self.cause or error.__cause__
            return Blocker(op.name, op.label, reason, None)
        if isinstance(error, UnknownOp):
            if ladder := self._rules.ladder(op.name):
                reason = f"its lowest rung is {ladder[-1]}"
            elif similar := self._rules.near_miss(op.name, self._op_names):
                reason += f". A rule is registered for '{similar}': was it meant for '{op.name}'?"
        return Blocker(op.name, place, reason, self._lowest_opset(op, operands))

    def _lowest_opset(self, op: Op, operands: list[LoweredValue]) -> int | None:
        """The next opset up at which the op converts, or else the lowest that has a lost kernel."""
        emitter, target = self._emitter, self._emitter.target
        if op.blocks:  # The ops inside report their own needs.
            is_ruled_out = target.rules_out("If" if op.name == "if" else "Loop")
            too_low = target.opset < subgraphs.LOWEST_OPSET and not is_ruled_out
            return subgraphs.LOWEST_OPSET if too_low else None
        opsets = [opset for opset in target.profile.opsets if opset > target.opset]
        if target.opset >= min(target.profile.lacks_from.values(), default=math.inf):
            opsets += range(target.profile.opsets[0], target.opset)
        for opset in opsets:
            mark, other = emitter.mark(), emitter.for_target(replace(target, opset=opset))
            rebound = [
                replace(x, emitter=other) if isinstance(x, TensorArray) else x for x in operands
            ]
            converter = copy.copy(self)
            converter._emitter = other
            converter._control_flow = control_flow.ControlFlow(other, converter.block)
            try:
                converter._convert(op, rebound)
            except (Unsupported, BrokenRule):
                continue
            finally:
                emitter.rewind(mark)
            return opset
        return None


def _shapes(op: Op, operands: Sequence[LoweredValue]) -> str:
    """Those of the data, and for a reshape the one that is asked for."""
    items = [x for each in operands for x in (each if isinstance(each, list) else [each])]
    tensors = [x for x in items if isinstance(x, Value)]
    shapes = [x.dims or () for x in tensors if x.varies or x.is_weight]
    if op.name == "reshape":
        shapes = [*shapes[:1], tuple(n for x in tensors[1:] for n in x.elements() or ["?"])]
    shown = (", ".join(str(n) if isinstance(n, int) else "?" for n in dims) for dims in shapes)
    return f"the shapes {' and '.join(f'[{text}]' for text in dict.fromkeys(shown))}"
