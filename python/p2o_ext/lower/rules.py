"""The conversion rules that users register."""

from __future__ import annotations

import difflib
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from p2o_ext import _core
from p2o_ext.errors import OptionError
from p2o_ext.lower import containers, control_flow
from p2o_ext.options import check_opset
from p2o_ext.program import Op, Program
from p2o_ext.read import custom_ops
from p2o_ext.read.versions import OLDER_KERNEL

#: An earlier version of an op -> its name for users, and the attributes that their rules expect.
_OLDER_OPS: dict[str, tuple[str, dict[str, Any]]] = {
    "hardshrink_exclusive": ("hardshrink", {}),
    "nearly_equal": ("equal", {}),
    "not_nearly_equal": ("not_equal", {}),
    "round_halves_away": ("round", {"decimals": 0}),
}
#: Attributes that no file has: we add them for the mappers.
_FOR_MAPPERS = ("aligns_first", "declared_ones", OLDER_KERNEL)

_lock = threading.Lock()
_registered: list[Rule] = []


@dataclass(frozen=True, eq=False)
class Rule:
    """One rung of a user's ladder for an op. Calling it calls the decorated function."""

    op: str
    opset: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    function: Callable[..., Any]
    #: Whether the user has said that it is meant to override another.
    replaces: bool
    #: Whether the user has said that it is not for a custom op.
    is_for_paddles: bool = False

    def __call__(self, *arguments: Any, **attributes: Any) -> Any:
        return self.function(*arguments, **attributes)

    def __str__(self) -> str:
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        return f"the rule {name} (for {self.op}, from opset {self.opset})"

    def attributes_of(self, op: Op) -> dict[str, Any]:
        if op.is_custom:
            return op.attributes
        given = {name: value for name, value in op.attributes.items() if name not in _FOR_MAPPERS}
        return given if op.name == self.op else _OLDER_OPS[op.name][1] | given

    def remove(self) -> None:
        """Unregister this rung. Whatever it replaced applies again."""
        with _lock:
            if self in _registered:
                _registered.remove(self)


def register_mapper(
    op: str,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    opset: int = 7,
    replace: bool = False,
) -> Callable[[Callable[..., Any]], Rule]:
    """Decorate `rule(g, *inputs, **attributes)` to convert the Paddle op `op` from `opset` up.

    `inputs` and `outputs` list a custom op's slots in their declared order, which a legacy model
    does not record. A rule wins over a built-in one, with a warning that `replace` silences.
    `replace` also allows overriding an earlier rule of this opset.

    Where a model has a custom op with the name of one of Paddle's, the rule is for the custom op.
    "custom_op.relu" and "pd_op.relu" each name only one of the two.
    """
    if not isinstance(op, str) or not op:
        raise OptionError('register_mapper takes the op\'s name: @register_mapper("my_op").')
    check_opset(opset)
    for slots in (inputs, outputs):
        if slots is not None and (isinstance(slots, str) or len(set(slots)) < len(slots)):
            raise OptionError(f"The slots of {op} must be a list of distinct names, not {slots!r}.")
    name = op.removeprefix("pd_op.")
    if name in (*control_flow.OPS, *containers.LIST_OPS, *containers.ARRAY_OPS):
        raise OptionError(
            f"{name} is part of the program's structure, and takes no rule. For a custom op of "
            f'that name, write "{custom_ops.PREFIX}{name}".'
        )
    if name.startswith(custom_ops.PREFIX):
        name = custom_ops.custom_name(name.removeprefix(custom_ops.PREFIX))

    def register(function: Callable[..., Any]) -> Rule:
        if isinstance(function, Rule):  # Stacked decorators.
            function = function.function
        slots = tuple(inputs or ()), tuple(outputs or ())
        rule = Rule(name, opset, *slots, function, bool(replace), op.startswith("pd_op."))
        with _lock:
            if not replace:
                _refuse_clash(rule)
            _registered.append(rule)
        return rule

    return register


def _refuse_clash(rule: Rule) -> None:
    for other in _registered:
        if (other.op, other.opset) == (rule.op, rule.opset):
            raise OptionError(f"There is already {other}. Remove it, or pass replace=True.")


class Rules:
    """The rules of one export: those registered when it began."""

    def __init__(self) -> None:
        with _lock:
            latest = {(rule.op, rule.opset): rule for rule in _registered}
        self._ladders: dict[str, list[Rule]] = {}
        for rule in sorted(latest.values(), key=lambda rule: -rule.opset):
            self._ladders.setdefault(rule.op, []).append(rule)
        self._names = list(self._ladders)

    def assign_to_custom_ops(self, program: Program) -> None:
        """A rule that does not say which of two namesakes it is for goes to the custom op."""
        for name in {op.name for op in program.body.all_ops() if op.is_custom}:
            if ladder := self._of_namesake(name):
                del self._ladders[ladder[0].op]
                self._ladders[name] = ladder

    def _of_namesake(self, op: str) -> list[Rule]:
        if op in self._ladders:
            return []
        ladder = self._ladders.get(op.removeprefix(custom_ops.PREFIX), [])
        return [] if any(rule.is_for_paddles for rule in ladder) else ladder

    @property
    def ops(self) -> list[str]:
        older = (op for op, (name, _) in _OLDER_OPS.items() if name in self._ladders)
        return list(dict.fromkeys([*self._ladders, *older]))

    def ladder(self, op: str) -> list[Rule]:
        """Highest rung first."""
        later = _OLDER_OPS[op][0] if op in _OLDER_OPS else op
        return self._ladders.get(op) or self._ladders.get(later, [])

    def registered_as(self, op: str) -> str:
        return next((rule.op for rule in self.ladder(op)), op)

    def slot_order(self, op: str) -> tuple[Sequence[str], Sequence[str]] | None:
        ladder = self.ladder(op) or self._of_namesake(op)
        for rule in ladder:
            if rule.inputs or rule.outputs:
                return rule.inputs, rule.outputs
        if entry := _core.table().get(op):
            return entry.inputs, entry.outputs
        return ((), ()) if ladder else None

    def near_miss(self, op: str, in_model: Iterable[str]) -> str | None:
        """The name of a rule that matches no op of the model, but looks like `op`."""
        idle = {name.lower(): name for name in set(self._names) - set(in_model)}
        close = difflib.get_close_matches(op.lower(), sorted(idle), n=1, cutoff=0.7)
        return idle[close[0]] if close else None
