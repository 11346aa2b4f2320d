"""Read Paddle 3's model.json."""

from __future__ import annotations

import json
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from p2o_ext import limits
from p2o_ext.errors import ExportError, printable, quoted
from p2o_ext.program import (
    ArrayType,
    Block,
    Json,
    ListType,
    Op,
    Program,
    TensorType,
    Type,
    Var,
    make_label,
)
from p2o_ext.read import dtypes, versions
from p2o_ext.read.custom_ops import custom_name
from p2o_ext.read.refusals import damaged, too_deep, too_many_ops

NEWEST_VERSION = 4
CUSTOM_DIALECT = "3"
_BUILTIN_DIALECT = "0"
#: Attributes that say where or why an op runs, not what it computes.
_BOOKKEEPING = frozenset({"place", "struct_name", "stop_gradient", "persistable", "trainable"})
_NOT_FINITE = {"INF": float("inf"), "-INF": float("-inf"), "NaN": float("nan")}


class _Invalid(Exception):
    pass


def load_document(path: Path, shown_as: Path) -> Json:
    try:
        document = json.loads(path.read_bytes())  # Detects a BOM and UTF-16 by itself.
    except RecursionError:
        raise too_deep(shown_as) from None
    except ValueError as error:
        raise damaged(shown_as, f"it is not complete JSON ({error})") from None
    if not isinstance(document, dict):
        raise damaged(shown_as, "it holds no program")
    return document


def parse(document: Json, path: Path) -> Program:
    try:
        version = _expect(document["base_code"]["version"], int)
        if version > NEWEST_VERSION:
            raise ExportError(
                f"{path} has PIR version {version}, and the newest known is {NEWEST_VERSION} "
                "(Paddle 3.3). Upgrade p2o_ext, or save the model with Paddle 3.3 or older."
            )
        return _Parser(path, version).program(top_block(document))
    except _Invalid as error:
        raise damaged(path, str(error)) from None
    except RecursionError:
        raise too_deep(path) from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"a field is missing or of the wrong kind ({error!r:.200})") from None


def top_block(document: Json) -> Json:
    block: Json = document["program"]["regions"][0]["blocks"][0]
    return block


def all_blocks(block: Json) -> Iterator[Json]:
    yield block
    for op in block["ops"]:
        for region in op.get("regions", ()):
            for inner in region["blocks"]:
                yield from all_blocks(inner)


def _expect(value: Any, kind: type) -> Any:
    if type(value) is not kind or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        raise _Invalid(f"{quoted(value)} stands where Paddle writes {kind.__name__}")
    if isinstance(value, str):
        value.encode()  # JSON can spell lone surrogates, which no ONNX name can hold.
    return value


def _is_too_wide(item: object) -> bool:
    return isinstance(item, int) and not -(2**63) <= item < 2**63


def _attribute(typed: Json) -> Any:
    if "VD" in typed:
        return _NOT_FINITE[typed["VD"]]
    kind, value = typed["#"], typed.get("D")
    if kind == "0.a_array":
        return [_attribute(item) for item in _expect(value, list)]
    if kind == "1.a_scalar":  # [dtype, number]
        value = _expect(value, list)[1]
    if any(map(_is_too_wide, value if isinstance(value, list) else [value])):
        raise _Invalid("an attribute has an integer of more than 64 bits")
    return _expect(value, str) if isinstance(value, str) else value


def _tensor_type(fields: list[Any]) -> TensorType | None:
    shape = tuple(size if _expect(size, int) >= 0 else None for size in _expect(fields[1], list))
    if len(shape) > limits.RANK:
        raise _Invalid(f"a tensor has {len(shape)} axes, and the limit is {limits.RANK}")
    dtype = dtypes.BY_PIR_TYPE.get(fields[0]["#"])
    return None if dtype is None else TensorType(dtype, shape)


def _type(typed: Json) -> Type:
    if typed["#"] == "0.t_dtensor":
        return _tensor_type(typed["D"])
    if typed["#"] == "0.t_vec":
        return ListType(tuple(map(_type, typed["D"])))
    if typed["#"] == "1.t_dense_tensor_array":
        element = _tensor_type(typed["D"])
        return element and ArrayType(element)
    return None


class _Parser:
    def __init__(self, path: Path, version: int) -> None:
        self._path, self._version = path, version
        self._visible: ChainMap[int, Var] = ChainMap()
        self._parameters: dict[Var, str] = {}
        self._op_count = 0

    def program(self, top: Json) -> Program:
        body = self._block(top)
        inputs = _in_column_order(body, "data", "feed")
        outputs = _in_column_order(body, "fetch") or _in_column_order(body, "builtin.shadow_output")
        if not outputs:
            raise _Invalid("the program has no outputs, so it is not an inference model")
        ends = {"data", "feed", "fetch", "builtin.shadow_output", "builtin.set_parameter"}
        body.ops = [op for op in body.ops if op.is_custom or op.name not in ends]
        body.arguments = [op.results[0] for op in inputs]
        body.yields = [_present(op.operands[0]) for op in outputs]
        input_names, output_names = list(map(_end_name, inputs)), list(map(_end_name, outputs))
        if len(set(input_names)) < len(input_names):
            raise _Invalid("two inputs have the same name")
        for name, var in zip(input_names, body.arguments, strict=True):
            if not isinstance(var.type, TensorType):
                raise _Invalid(f"input {quoted(name)} is not a dense tensor of a known dtype")
        return Program(self._version, body, input_names, output_names, self._parameters)

    def _block(self, block: Json) -> Block:
        if len(self._visible.maps) > limits.NESTING + 1:
            raise too_deep(self._path)
        self._visible = self._visible.new_child()
        arguments = [self._define(entry["#"], entry["TT"]) for entry in block.get("args", ())]
        ops = [op for entry in block["ops"] if (op := self._op(entry))]
        self._visible = self._visible.parents
        ends_in_yield = ops and ops[-1].name == "yield"
        yields = list(map(_present, ops.pop().operands)) if ends_in_yield else []
        return Block(arguments, ops, yields)

    def _define(self, number: Any, typed: Json) -> Var:
        var = Var(_expect(number, int), _type(typed))
        if number in self._visible:
            raise _Invalid(f"value {number} is defined twice")
        if number != 0:
            self._visible[number] = var
        return var

    def _use(self, number: Any) -> Var | None:
        if number != 0 and number not in self._visible:
            raise _Invalid(f"value {quoted(number)} is used but never defined")
        return self._visible.get(number)

    def _op(self, entry: Json) -> Op | None:
        self._op_count += 1
        if self._op_count > limits.OPS:
            raise too_many_ops(self._path)
        if entry["#"] == "p":
            return self._parameter(entry)
        dialect, name = _expect(entry["#"], str).split(".", 1)
        if dialect == _BUILTIN_DIALECT:  # It has a slice and a split of its own.
            name = f"builtin.{name}"
        attributes = {_expect(item["N"], str): _attribute(item["AT"]) for item in entry["A"]}
        origin = _expect(attributes.get("struct_name", ""), str)
        op = Op(
            name,
            operands=[self._use(operand["%"]) for operand in entry["I"]],
            results=[],
            attributes={key: value for key, value in attributes.items() if key not in _BOOKKEEPING},
            is_custom=dialect == CUSTOM_DIALECT,
            typed_attributes=[item for item in entry["A"] if item["N"] != "struct_name"],
        )
        op.label = self._label(op, origin)
        op.blocks = [self._block(b) for part in entry.get("regions", ()) for b in part["blocks"]]
        op.results = [self._define(result["%"], result["TT"]) for result in entry["O"]]
        if op.is_custom:
            op.name = custom_name(name)
        elif op.name == "data" and _is_persistable(entry):
            self._add_weight(op.results[0], _end_name(op))
            return None
        _check_structure(op)
        if not op.is_custom:
            versions.follow_pir_version(op, self._version)
        return op

    def _parameter(self, entry: Json) -> Op | None:
        var = self._define(entry["O"]["%"], entry["O"]["TT"])
        if entry.get("OA", [1])[0]:
            self._add_weight(var, _expect(entry["A"][3], str))
            return None
        return Op("unsaved_state", [], [var], label=f"unsaved_state.{self._op_count}")

    def _add_weight(self, var: Var, name: str) -> None:
        if not isinstance(var.type, TensorType):
            raise _Invalid(f"weight {quoted(name)} is not a dense tensor of a known dtype")
        self._parameters[var] = name

    def _label(self, op: Op, origin: str) -> str:
        """`origin` is the layer's path."""
        if origin.startswith("/") and origin.strip("/"):
            stem = make_label(op.name, self._op_count, "")
            return printable(f"{origin.strip('/')[-200:]}/{stem}")
        weights = (self._parameters[var] for var in op.operands if var in self._parameters)
        return make_label(op.name, self._op_count, next(weights, origin.strip("/")))


def _is_persistable(entry: Json) -> bool:
    """Paddle saves such a `data` op's value with the weights."""
    flags = (item for item in entry.get("OA", ()) if item["N"] == "persistable")
    return any(_attribute(item["AT"]) == [True] for item in flags)


def _present(var: Var | None) -> Var:
    if var is None:
        raise _Invalid("a block's result is absent")
    return var


def _end_name(op: Op) -> str:
    name: str = _expect(op.attributes.get("name", op.attributes.get("output_name")), str)
    if not name:
        raise _Invalid("an input or output has no name")
    return name


def _in_column_order(body: Block, *names: str) -> list[Op]:
    """A program that Paddle translated can have its feeds reversed; `col` has their order."""
    ops = [op for op in body.ops if op.name in names and not op.is_custom]
    return sorted(ops, key=lambda op: _expect(op.attributes.get("col", 0), int))


def _check_structure(op: Op) -> None:
    results = len(op.results)
    found = (len(op.operands), [(len(block.arguments), len(block.yields)) for block in op.blocks])
    if op.name == "if":
        holds = found == (1, [(0, results)] * 2)
    elif op.name == "while":
        holds = found == (results + 1, [(results, results + 1)])
    else:
        return
    if not holds or None in op.operands:
        raise _Invalid(f"the blocks of {op.label} do not fit its operands and results")
