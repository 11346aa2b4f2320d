"""Translate one legacy op as its entry in the table says."""

from __future__ import annotations

from typing import Any

from p2o_ext.errors import quoted
from p2o_ext.program import ListType, Op, TensorType, Var
from p2o_ext.read import dtypes
from p2o_ext.read.legacy.builder import ProgramBuilder
from p2o_ext.read.legacy.spellings import Spelling, common
from p2o_ext.read.legacy.stored import StoredOp, Unreadable, Variable
from p2o_ext.read.versions import OLDER_KERNEL, PADDLE_2_6, has_older_kernel

UNDEFINED_DTYPE = "Undefined"


class NotUnderstood(Exception):
    """The op becomes a blocker, with this reason."""


class OpTranslator:
    """The PIR op for a legacy one. A rewrite may change it before `finish` adds it."""

    def __init__(self, builder: ProgramBuilder, stored: StoredOp, spelling: Spelling) -> None:
        self.builder, self.stored, self._spelling = builder, stored, spelling
        self.name, self.reduces = spelling.op, spelling.reduces and builder.version < PADDLE_2_6
        self.outputs = spelling.outputs.split()
        self._following: list[Op] = []
        self._computed = dict(stored.computed)
        self.attributes = self._known_attributes()
        self._unread_slots = {slot for slot, variables in stored.inputs.items() if variables}
        self._unread_slots.difference_update(spelling.ignored.split())
        self.operands = [self._operand(choices) for choices in spelling.inputs.split()]
        if self._unread_slots:
            raise NotUnderstood(f"its input {quoted(min(self._unread_slots))} is not known")
        if self._computed:
            raise NotUnderstood(f"its attribute {quoted(min(self._computed))} is a tensor")
        self.attributes = {spelling.renamed.get(k, k): v for k, v in self.attributes.items()}
        if "dtype" in self.attributes:
            self.attributes["dtype"] = _dtype_name(self.attributes["dtype"])
        #: The variable of the first result, and the type that the result gets.
        self.target = self._variables(self.outputs[0])[0]
        self.result_type = self.target.type

    def become(self, name: str, /, *operands: Var | None, **attributes: Any) -> None:
        self.name, self.operands, self.attributes = name, list(operands), attributes

    def then(self, name: str, /, *operands: Var | None, **attributes: Any) -> None:
        """Pass the first result through another op, as its first operand."""
        self._following.append(Op(name, list(operands), [], attributes))

    def finish(self) -> None:
        op = Op(self.name, self.operands, [], self.attributes)
        if has_older_kernel(op.name, op.attributes, self.builder.version):
            op.attributes[OLDER_KERNEL] = True
        slots = [self._variables(slot, at_least=0) for slot in self.outputs]
        for slot, variables in zip(self.outputs, slots, strict=True):
            types = tuple(variable.type for variable in variables)
            declared = ListType(types) if slot.endswith("*") else next(iter(types), None)
            op.results.append(
                self.builder.value(
                    declared if op.results or slot.endswith("*") else self.result_type
                )
            )
        self.builder.add(op, self.target.name)
        for slot, variables, var in zip(self.outputs, slots, op.results, strict=True):
            if variables and not slot.startswith("~"):
                self._assign(variables, self._followed(var) if var is op.results[0] else var)
        self._refuse_other_outputs()

    def _followed(self, var: Var) -> Var:
        for op in self._following:
            op.operands.insert(0, var)
            op.results = [var := self.builder.value(var.type)]
            self.builder.add(op, self.target.name)
        return var

    def _assign(self, variables: list[Variable], result: Var) -> None:
        builder, items = self.builder, [result]
        if isinstance(result.type, ListType):
            items = [builder.value(variable.type) for variable in variables]
            builder.add(Op("builtin.split", [result], list(items)))
        for variable, var in zip(variables, items, strict=True):
            if self.reduces and isinstance(var.type, TensorType) and var.type.shape == (1,):
                var = builder.emit("flatten", var, result=var.type, start_axis=0, stop_axis=-1)
            var.name = variable.name
            builder.write(variable, var)

    def _refuse_other_outputs(self) -> None:
        """Such as XShape, which only a gradient reads."""
        listed = {slot.strip("~*") for slot in self.outputs}
        for slot, variables in self.stored.outputs.items():
            if variables and slot not in listed:
                results = [self.builder.value(variable.type) for variable in variables]
                reason = f"the model reads its output {quoted(slot)}, which is not converted"
                self.builder.refuse(self.stored.type, reason, [], results)
                self.builder.held.update(zip(variables, results, strict=True))

    def _variables(self, slot: str, at_least: int = 1) -> list[Variable]:
        variables = self.stored.outputs.get(slot.strip("~*"), [])
        if len(variables) < at_least or (len(variables) > 1 and not slot.endswith("*")):
            raise NotUnderstood(f"its output {slot.strip('~*')} has {len(variables)} variables")
        return variables

    def _known_attributes(self) -> dict[str, Any]:
        spelling, required = self._spelling, self._spelling.required.split()
        attributes = {
            name: list(value) if isinstance(value, list) else value
            for name, value in spelling.defaults.items()
        }
        for stored_name, value in self.stored.attributes.items():
            name = spelling.formerly.get(stored_name, stored_name)
            if name in spelling.defaults:
                attributes[name] = _like(spelling.defaults[name], name, value)
            elif name in required and not isinstance(value, Unreadable):
                attributes[name] = value
            elif not _is_inert(spelling, name, value):
                raise not_known(name, value)
        for name in required:
            if name not in attributes and name not in self._computed:
                raise NotUnderstood(f"its attribute {name} is absent")
        return attributes

    def _operand(self, choices: str) -> Var | None:
        found = [self._choice(choice) for choice in choices.removesuffix("?").split("|")]
        given = next((item for item in found if item is not None), None)
        if given is None and not choices.endswith("?"):
            raise NotUnderstood(f"its input {choices.strip('*')} is absent")
        if isinstance(given, Variable):
            return self.builder.read(given)
        if isinstance(given, list) and given and isinstance(given[0], Variable):
            return self.builder.combine([self.builder.read(variable) for variable in given])
        return None if given is None else self.builder.constant(given)

    def _choice(self, choice: str) -> Any:
        """A variable, a list of them, numbers, or None."""
        name = choice.strip("@*")
        if choice.startswith("@"):
            numbers = self.attributes.pop(name, None)
            if name in self._computed:
                return self._computed.pop(name)
            if not (isinstance(numbers, int | float) or _is_list_of(numbers, int)):
                raise not_known(name, numbers)
            return numbers
        self._unread_slots.discard(name)
        variables = self.stored.inputs.get(name)
        if not variables or choice.endswith("*"):
            return variables or None
        if len(variables) > 1:
            raise NotUnderstood(f"its input {name} has {len(variables)} variables")
        return variables[0]


def not_known(name: str, value: Any) -> NotUnderstood:
    return NotUnderstood(
        f"its attribute {quoted(name)} is {value!r:.80}, and p2o_ext does not know what that means"
    )


def _is_inert(spelling: Spelling, name: str, value: Any) -> bool:
    for only in (spelling.only, common().only):
        if name in only:
            return bool(value == only[name])
    return name in spelling.ignored.split() or bool(common().ignored.fullmatch(name))


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _like(default: Any, name: str, value: Any) -> Any:
    """The value, if it is of the default's kind. Some lists began as one number."""
    if isinstance(default, list):
        value = [value] if isinstance(value, int | float) else value
        fits = _is_list_of(value, int | float)
    else:
        fits = isinstance(value, {str: str, float: int | float}.get(type(default), int))
    if not fits:
        raise not_known(name, value)
    return value


def _dtype_name(number: Any) -> str:
    if number == -1:
        return UNDEFINED_DTYPE
    if not isinstance(number, int) or number not in dtypes.BY_NUMBER:
        raise not_known("dtype", number)
    return dtypes.NAME[dtypes.BY_NUMBER[number]]
