"""A legacy program as its file has it: ops that read and overwrite named variables."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from p2o_ext import limits
from p2o_ext.errors import quoted
from p2o_ext.program import ArrayType, TensorType, Type
from p2o_ext.read import dtypes, refusals
from p2o_ext.read.legacy import wire
from p2o_ext.read.legacy.spellings import spellings

#: Attributes that say where or why an op runs, not what it computes.
_BOOKKEEPING = frozenset(
    b"op_callstack op_device op_namescope op_role op_role_var with_quant_attr struct_name".split()
)
_NO_VARIABLE = b"@EMPTY@"


@dataclass(eq=False)
class Variable:
    name: str
    type: Type = None
    is_weight: bool = False


class Unreadable:
    """The value of an attribute of a kind that no op converts with, such as a complex number."""

    def __repr__(self) -> str:
        return "a value of an unknown kind"


@dataclass(eq=False)
class StoredOp:
    type: str
    inputs: dict[str, list[Variable]]
    outputs: dict[str, list[Variable]]
    attributes: dict[str, Any] = field(default_factory=dict)
    #: The attributes for which the file names variables in place of numbers.
    computed: dict[str, Variable | list[Variable]] = field(default_factory=dict)
    body: list[StoredOp] | None = None
    #: The variables that the body declares, and that are new each time it runs.
    own: frozenset[Variable] = frozenset()

    @cached_property
    def writes(self) -> dict[Variable, None]:
        """A set, in order. The slots of an op with a body can be stale, so its ops tell."""
        if self.body is not None:
            return dict.fromkeys(v for op in self.body for v in op.writes if v not in self.own)
        listed = spellings()[self.type].outputs.split() if self.type in spellings() else []
        slots = (slot for name, slot in self.outputs.items() if f"~{name}" not in listed)
        return dict.fromkeys(v for slot in slots for v in slot)

    @cached_property
    def reads(self) -> set[Variable]:
        found = {v for slot in self.inputs.values() for v in slot}
        for named in self.computed.values():
            found.update(named if isinstance(named, list) else [named])
        return found.union(*(op.reads for op in self.body or ()))


@dataclass(frozen=True)
class StoredProgram:
    #: Of the Paddle that saved it, 2006002 for 2.6.2. Early releases and own builds write 0.
    version: int
    #: Whether it has the field at all.
    has_version: bool
    ops: list[StoredOp]
    weights: list[Variable]


def decode(path: Path) -> StoredProgram:
    try:
        message = wire.program_message().FromString(path.read_bytes())
    except DecodeError:
        raise refusals.damaged(path, "it is not a complete protobuf message") from None
    if sum(len(block.ops) for block in message.blocks) > limits.OPS:
        raise refusals.too_many_ops(path)
    decoder = _Decoder(path, message.blocks)
    ops, _ = decoder.block(0)
    weights = list(decoder.weights.values())
    return StoredProgram(message.version.number, message.HasField("version"), ops, weights)


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


class _Decoder:
    def __init__(self, path: Path, blocks: Any) -> None:
        self._path, self._blocks = path, blocks
        self._entered: set[int] = set()
        self._visible: ChainMap[bytes, Variable] = ChainMap()
        # Paddle saves the weights of every block, even of one that no op runs.
        self.weights: dict[bytes, Variable] = {}
        for declared in (variable for block in blocks for variable in block.variables):
            if declared.persistable and declared.type.kind == wire.DENSE_TENSOR:
                weight = Variable(_text(declared.name), self._type(declared), is_weight=True)
                self.weights.setdefault(declared.name, weight)

    def block(self, index: int) -> tuple[list[StoredOp], frozenset[Variable]]:
        """Its ops, and its own variables."""
        if not 0 <= index < len(self._blocks):
            raise refusals.damaged(self._path, f"block {index} is missing")
        if index in self._entered:
            raise refusals.damaged(self._path, f"block {index} is the body of two ops")
        if len(self._visible.maps) > limits.NESTING + 1:
            raise refusals.too_deep(self._path)
        self._entered.add(index)
        declared = dict(self._declarations(index))
        self._visible = self._visible.new_child(declared)
        ops = [self._op(op) for op in self._blocks[index].ops]
        self._visible = self._visible.parents
        return ops, frozenset(v for v in declared.values() if not v.is_weight)

    def _declarations(self, index: int) -> Iterator[tuple[bytes, Variable]]:
        for declared in self._blocks[index].variables:
            name = declared.name
            if declared.persistable and name in self.weights:
                yield name, self.weights[name]
            elif not (declared.persistable and name in self._visible):
                yield name, Variable(_text(name), self._type(declared))

    def _type(self, declared: Any) -> Type:
        kind = declared.type.kind
        if kind not in (wire.DENSE_TENSOR, wire.TENSOR_ARRAY):
            return None
        tensor = (declared.type.dense if kind == wire.DENSE_TENSOR else declared.type.array).tensor
        if len(tensor.sizes) > limits.RANK:
            cause = f"a tensor has {len(tensor.sizes)} axes, and the limit is {limits.RANK}"
            raise refusals.damaged(self._path, cause)
        if (dtype := dtypes.BY_NUMBER.get(tensor.dtype)) is None:
            return None
        element = TensorType(dtype, tuple(size if size >= 0 else None for size in tensor.sizes))
        return element if kind == wire.DENSE_TENSOR else ArrayType(element)

    def _variable(self, name: bytes) -> Variable:
        """Pruning can leave an op with variables that no block declares."""
        try:
            return self._visible[name]
        except KeyError:
            return self._visible.maps[-1].setdefault(name, Variable(_text(name)))

    def _slots(self, slots: Any) -> dict[str, list[Variable]]:
        return {
            _text(slot.name): [self._variable(n) for n in slot.variables if n != _NO_VARIABLE]
            for slot in slots
        }

    def _op(self, message: Any) -> StoredOp:
        op = StoredOp(
            _text(message.type), self._slots(message.inputs), self._slots(message.outputs)
        )
        if not op.type:
            raise refusals.damaged(self._path, "an op has no type")
        for attribute in message.attributes:
            if attribute.name in _BOOKKEEPING:
                continue
            name, kind = _text(attribute.name), wire.ATTRIBUTE_FIELDS.get(attribute.kind)
            if kind == "variable":
                op.computed[name] = self._variable(attribute.variable)
            elif kind == "variables":
                op.computed[name] = list(map(self._variable, attribute.variables))
            elif kind == "block" and op.type in ("conditional_block", "while"):
                op.body, op.own = self.block(attribute.block)
            else:
                op.attributes[name] = _value(attribute, kind)
        if op.body is None and op.type in ("conditional_block", "while"):
            raise refusals.damaged(self._path, f"a {quoted(op.type)} op has no block")
        return op


def _value(attribute: Any, kind: str | None) -> Any:
    if kind in (None, "block", "blocks"):
        return Unreadable()
    value = getattr(attribute, kind)
    if kind == "string":
        return _text(value)
    if kind == "strings":
        return list(map(_text, value))
    if kind in ("scalar", "scalars"):
        scalars = [value] if kind == "scalar" else value
        if any(scalar.kind not in wire.SCALAR_FIELDS for scalar in scalars):
            return Unreadable()
        numbers = [getattr(scalar, wire.SCALAR_FIELDS[scalar.kind]) for scalar in scalars]
        return numbers[0] if kind == "scalar" else numbers
    return value if isinstance(value, int | float) else list(value)
