"""End a program before some of its ops: their operands become its outputs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from p2o_ext.errors import OptionError, quoted
from p2o_ext.program.structure import Block, Op, Program, TensorType, Var

_MOST_LISTED = 40


def cut_before(
    program: Program, names: Collection[str], slots: Mapping[str, Sequence[str]]
) -> Program:
    """`names` are op types or places. `slots` names the operands of some op types.

    The result shares its ops with `program`, which stays whole.
    """
    body, chosen = program.body, _matching(program.body, names)
    from_inputs, dropped = set(body.arguments), set[Var]()
    outputs: dict[Var, str] = {}
    for op in body.ops:
        reads = list(op.reads())
        if not from_inputs.isdisjoint(reads):
            from_inputs.update(op.results)
        if not dropped.isdisjoint(reads):
            dropped.update(op.results)
        elif op in chosen:
            dropped.update(op.results)
            for slot, var in _tensor_operands(op, slots.get(op.name, ())):
                if var in from_inputs:
                    outputs.setdefault(var, f"{op.name}_{slot}")
    if not outputs:
        raise OptionError(
            f"cut_before={sorted(names)} leaves no output: those ops read no tensor that comes "
            "from the model's inputs."
        )
    kept = [
        pair
        for pair in zip(body.yields, program.output_names, strict=True)
        if pair[0] not in dropped
    ]
    yields = [*outputs, *(var for var, _ in kept)]
    needed, ops = set(yields), []
    for op in reversed(body.ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.reads())
            ops.append(op)
    inputs = {
        var: name
        for var, name in zip(body.arguments, program.input_names, strict=True)
        if var in needed
    }
    return replace(
        program,
        body=Block(list(inputs), ops[::-1], yields),
        input_names=list(inputs.values()),
        output_names=[*_numbered(list(outputs.values())), *(name for _, name in kept)],
    )


def _matching(body: Block, names: Collection[str]) -> set[Op]:
    chosen = set()
    for name in names:
        found = {op for op in body.ops if name in (op.name, op.label)}
        for outer in () if found else body.ops:
            if any(name in (op.name, op.label) for block in outer.blocks for op in block.all_ops()):
                raise OptionError(
                    f"cut_before names {quoted(name)}, which is inside a branch or loop. Cut "
                    f"before that: {quoted(outer.label)}."
                )
        if not found:
            types = sorted({op.name for op in body.ops if op.is_custom or "." not in op.name})
            more = " ..." * (len(types) > _MOST_LISTED)
            near = [kind for kind in types if kind[:4] in name or name[:4] in kind] or types
            raise OptionError(
                f"cut_before names {quoted(name)}, which is no op type or place of the model. It "
                f"has {', '.join(near[:_MOST_LISTED]):.2000}{more * (near is types)}."
            )
        chosen |= found
    return chosen


def _tensor_operands(op: Op, slots: Sequence[str]) -> Iterator[tuple[str, Var]]:
    """The items of a list count, and so does what a branch or loop reads from outside."""
    inner = {var for block in op.blocks for var in block.defined()}
    for position, var in enumerate(op.reads() if op.blocks else op.operands):
        slot = slots[position].lower() if position < len(slots) else "input"
        is_list = var and var.producer and var.producer.name == "builtin.combine"
        for item in var.producer.operands if var and var.producer and is_list else [var]:
            if item and item not in inner and isinstance(item.type, TensorType):
                yield slot, item


def _numbered(names: list[str]) -> list[str]:
    return [
        f"{name}_{names[:i].count(name)}" if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]
