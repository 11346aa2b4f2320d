"""Merge the pieces of a translated legacy `cond` into one `if`.

Translation gives an `if` on the condition and one on its negation, each with a dummy else branch,
and then a `select_input` for each result.
"""

from __future__ import annotations

from collections import defaultdict

from p2o_ext.program import Block, Op, Var

#: What Paddle puts between the pieces. None of these reads a value that a branch may change.
_GLUE = frozenset({"assign_value", "cast", "full", "logical_not", "select_input"})


def merge_legacy_branches(body: Block) -> None:
    readers: dict[Var | None, list[Op | None]] = defaultdict(list)
    blocks = [body, *(block for op in body.all_ops() for block in op.blocks)]
    for block in blocks:
        for op in block.ops:
            for var in op.operands:
                readers[var].append(op)
        for var in block.yields:
            readers[var].append(None)
    for block in reversed(blocks):
        _merge_in(block, readers)


def _merge_in(block: Block, readers: dict[Var | None, list[Op | None]]) -> None:
    makers: dict[Var | None, Op] = {var: op for op in block.ops for var in op.results}
    positions = {op: position for position, op in enumerate(block.ops)}
    selects: dict[Var | None, list[Op]] = defaultdict(list)
    for op in block.ops:
        if op.name == "select_input" and len(op.operands) == 3 and all(op.operands) and op.results:
            selects[op.operands[0]].append(op)

    def halves(condition: Var | None) -> list[Op]:
        users = (op for op in readers[condition] if op and op in positions)
        return [op for op in users if op.name == "if" and op.attributes.get("fake_false_branch")]

    replaced: dict[Op, Op | None] = {}
    for mask, group in selects.items():
        cast = makers.get(mask)
        if not cast or cast.name != "cast" or len(cast.operands) != 1:
            continue
        condition = cast.operands[0]
        negations = [op for op in readers[condition] if op and op.name == "logical_not"]
        if_false = [half for op in negations for var in op.results for half in halves(var)]
        sides = [
            _last_before(group[0], side, positions, replaced)
            for side in (halves(condition), if_false)
        ]
        pieces = [*filter(None, sides), *group]
        span = block.ops[min(positions[op] for op in pieces) : positions[group[-1]] + 1]
        read_by = {
            reader for op in filter(None, sides) for var in op.results for reader in readers[var]
        }
        read_early = {reader for op in group for reader in readers[op.results[0]]}.intersection(
            span
        )
        only_glue = all(op in pieces or op.name in _GLUE for op in span)
        if any(sides) and only_glue and read_by <= set(group) and not read_early:
            replaced |= dict.fromkeys(pieces)
            replaced[group[-1]] = _merged(condition, sides, group)
    block.ops = [kept for op in block.ops if (kept := replaced.get(op, op))]


def _last_before(
    select: Op, halves: list[Op], positions: dict[Op, int], taken: dict[Op, Op | None]
) -> Op | None:
    earlier = [op for op in halves if positions[op] < positions[select] and op not in taken]
    return max(earlier, key=positions.__getitem__, default=None)


def _merged(condition: Var | None, sides: list[Op | None], selects: list[Op]) -> Op:
    blocks = []
    for taken, choice in zip(sides, (2, 1), strict=True):  # select_input(mask, if_false, if_true)
        ops: list[Op] = []
        inner: dict[Var, Var] = {}
        # The half that is not taken still hands on the values that it would have overwritten.
        for half in filter(None, sides):
            runs = half.blocks[half is not taken]
            ops += runs.ops
            inner.update(zip(half.results, runs.yields, strict=True))
        chosen = filter(None, (select.operands[choice] for select in selects))
        blocks.append(Block([], ops, [inner.get(var, var) for var in chosen]))
    label = next(filter(None, sides)).label
    return Op(
        "if", [condition], [select.results[0] for select in selects], blocks=blocks, label=label
    )
