"""Read an op that the table lacks: a custom op, or one of Paddle's own that no rule may know."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from p2o_ext.errors import quoted
from p2o_ext.program import ListType, Op, Var
from p2o_ext.read.custom_ops import custom_name
from p2o_ext.read.legacy.builder import ProgramBuilder
from p2o_ext.read.legacy.op_translator import NotUnderstood, not_known
from p2o_ext.read.legacy.spellings import common
from p2o_ext.read.legacy.stored import StoredOp, Unreadable, Variable
from p2o_ext.read.versions import PADDLE_3

#: An op's name -> its input and output slots in their declared order, if a rule gives them.
SlotOrder = Callable[[str], tuple[Sequence[str], Sequence[str]] | None]
Slots = dict[str, list[Variable]]

_SEQUENCES = (
    "it works on LoD sequences, and an ONNX tensor carries no LoD. Save the model with padded "
    "tensors and their lengths"
)


def add_unlisted(builder: ProgramBuilder, stored: StoredOp, slot_order: SlotOrder) -> None:
    if stored.computed:
        raise NotUnderstood(f"its attribute {quoted(min(stored.computed))} is a tensor")
    for name, value in stored.attributes.items():
        if isinstance(value, Unreadable):
            raise not_known(name, value)
    inputs, outputs = stored.inputs, stored.outputs
    known_as = (
        stored.type if _is_paddles(stored.type, builder.version) else custom_name(stored.type)
    )
    if (declared := slot_order(known_as)) is not None:
        inputs = _in_order(stored.type, "inputs", inputs, declared[0])
        outputs = _in_order(stored.type, "outputs", outputs, declared[1])

    op = Op(known_as, [_operand(builder, *slot) for slot in inputs.items()], [])
    op.attributes = stored.attributes
    if common().sequence_ops.fullmatch(op.name):
        op.refusal = _SEQUENCES
    op.is_custom = not (op.refusal or common().quantising_ops.fullmatch(op.name))
    written = {v: builder.value(v.type, v.name) for slot in outputs.values() for v in slot}
    splits = []
    for slot, variables in outputs.items():
        items = [written[variable] for variable in variables]
        if _is_list(slot, variables):
            op.results.append(builder.value(ListType(tuple(item.type for item in items))))
            splits.append(Op("builtin.split", [op.results[-1]], items))
        else:
            op.results.append(items[0] if items else builder.value())
    builder.add(op, next((variable.name for variable in written), ""))
    for split in splits:
        builder.add(split)
    builder.held.update(written)


def _is_paddles(op: str, version: int) -> bool:
    is_paddle_2 = 0 < version < PADDLE_3
    lists = common().own_ops, *(() if is_paddle_2 else (common().own_ops_of_paddle_3,))
    return any(names.fullmatch(op) for names in (*lists, common().quantising_ops))


def _in_order(op: str, kind: str, slots: Slots, listed: Sequence[str]) -> Slots:
    # Paddle suffixes the names of list and optional slots: "X@VECTOR".
    by_name = {slot.partition("@")[0]: slot for slot in slots}
    for other, usual in common().slots.get(op, {}).items():
        if other in by_name and usual in listed:
            by_name[usual] = by_name.pop(other)
    if not listed and len(slots) <= 1:
        return slots
    if set(by_name) - set(listed):
        raise NotUnderstood(
            f"the file gives {op} the {kind} {sorted(by_name)}, and its rule lists {list(listed)}. "
            f"A legacy model stores them by name, so pass register_mapper `{kind}=[...]` with "
            "every name, in the op's declared order"
        )
    return {slot: slots.get(slot, []) for slot in (by_name.get(name, name) for name in listed)}


def _operand(builder: ProgramBuilder, slot: str, variables: list[Variable]) -> Var | None:
    values = list(map(builder.read, variables))
    return builder.combine(values) if _is_list(slot, variables) else next(iter(values), None)


def _is_list(slot: str, variables: list[Variable]) -> bool:
    return "@VECTOR" in slot or len(variables) > 1
