"""Have the worker run the saved program in Paddle."""

from __future__ import annotations

import copy
import itertools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from p2o_ext.errors import ExportError, quoted
from p2o_ext.graph.value import Array
from p2o_ext.program import Json
from p2o_ext.read import dtypes, legacy, locate, pir
from p2o_ext.read.model import SavedModel
from p2o_ext.verification.exchange import PATIENCE, RunFailed, load_arrays
from p2o_ext.worker.client import JobFailed, Worker

ATTENTION = "ms_deformable_attn"
_ATTENTION_SLOTS = (
    ["Value", "SpatialShapes", "LevelIndex", "SamplingLocations", "AttentionWeights"],
    ["Out"],
)
_ATTENTION_MARK = f"p2o_ext.{ATTENTION}"
_OUTSIDE_WORLD = frozenset("load load_combine py_func read_file save save_combine".split())
#: A legacy file's attribute types that translation without the library cannot tell from others.
_WIDE_TYPES = {"LONG": "0.a_i64", "LONGS": "0.a_i64", "FLOAT64": "0.a_f64", "FLOAT64S": "0.a_f64"}
_FIRST_SPARE_ID = 2**41


class PaddleSide:
    def __init__(
        self, saved: SavedModel, libraries: Sequence[Path], worker: Worker, scratch: Path
    ) -> None:
        self._saved, self._worker, self._scratch = saved, worker, scratch
        self._ids = itertools.count(_FIRST_SPARE_ID)
        self._custom_ops: dict[str, Json] = {}
        for library in libraries:
            self._load(library)
        self._document = self._runnable_document()
        self._makers = {
            result["%"]: op
            for op in pir.top_block(self._document)["ops"]
            for result in _results(op)
        }

    def _load(self, library: Path) -> None:
        try:
            self._custom_ops |= self._worker.run("load_ops", library=str(library.absolute()))
        except JobFailed as error:
            raise ExportError(
                f"Paddle cannot load the op library {library}: {error}. Build it for the installed "
                "Paddle, with paddle.utils.cpp_extension."
            ) from None

    def _slot_order(self, name: str) -> tuple[Sequence[str], Sequence[str]] | None:
        if declared := self._custom_ops.get(name):
            return declared["inputs"], declared["outputs"]
        return _ATTENTION_SLOTS if name == ATTENTION else None

    def _runnable_document(self) -> Json:
        saved = self._saved
        is_legacy = locate.is_legacy(saved.path)
        if is_legacy and any(op.is_custom for op in saved.program.body.all_ops()):
            # The order of slots must be the op's own, not the one claimed by the rule under test.
            document, _ = legacy.translate(saved.path, self._scratch, self._slot_order)
        else:
            document = copy.deepcopy(saved.document)
        for block in pir.all_blocks(pir.top_block(document)):
            block["ops"] = [made for op in block["ops"] for made in self._runnable(op, is_legacy)]
        return document

    def _runnable(self, op: Json, is_legacy: bool) -> list[Json]:
        dialect, _, name = op["#"].partition(".")
        if name in _OUTSIDE_WORLD:
            raise ExportError(
                f"The model has the op {name}, which reaches outside it, so it is not run."
            )
        if dialect != pir.CUSTOM_DIALECT:
            return [op]
        if name == ATTENTION and (len(op["I"]), len(op["O"])) == (5, 1):
            return self._attention_stand_in(op)
        if name not in self._custom_ops:
            raise ExportError(
                f"Paddle needs the library of the custom op {quoted(name)} to run the model. Give "
                "its .so file to verify in `op_libraries` (--op-library)."
            )
        for item in op["A"] if is_legacy else ():
            if wide := _WIDE_TYPES.get(self._custom_ops[name]["attributes"].get(item["N"])):
                typed = item["AT"]
                for number in typed["D"] if isinstance(typed["D"], list) else [typed]:
                    number["#"] = wide
        return [op]

    def _attention_stand_in(self, op: Json) -> list[Json]:
        """An ordinary op that Paddle can load, and that the worker then replaces."""
        # Loading checks only that the list holds dense tensors.
        operands = {"%": next(self._ids), "TT": {"#": "0.t_vec", "D": self._operand_types(op)}}
        return [
            _op("0.combine", op["I"], operands),
            _op("1.add_n", [operands], op["O"][0], struct_name=("0.a_str", _ATTENTION_MARK)),
        ]

    def _operand_types(self, op: Json) -> list[Json]:
        types: dict[int, Json] = {}
        for block in pir.all_blocks(pir.top_block(self._saved.document)):
            types.update((argument["#"], argument["TT"]) for argument in block.get("args", ()))
            types.update((r["%"], r["TT"]) for inner in block["ops"] for r in _results(inner))
        return [types[operand["%"]] for operand in op["I"]]

    def maker(self, value_id: int) -> str | None:
        """The name of the op, outside any loop or branch, that makes a value in the file."""
        op = self._makers.get(value_id)
        return op["#"].partition(".")[2] if op else None

    def run(self, feed: Path, value_ids: Sequence[int] | None = None) -> list[Array]:
        """The model's outputs, or else the given values as they are when they are made."""
        program, results = self._scratch / "run.json", self._scratch / "paddle.npz"
        program.write_text(json.dumps(self._fetching(value_ids)))
        weights = {
            name: {
                "file": str(weight.path.absolute()),
                "offset": weight.offset,
                "count": weight.size,
                "dtype": np.dtype(weight.dtype.numpy()).name,
                "shape": weight.shape,
            }
            for name, weight in self._saved.weights.items()
        }
        try:
            self._worker.run(
                "run_paddle",
                patience=PATIENCE,
                program=str(program),
                weights=weights,
                feed=str(feed),
                attention_mark=_ATTENTION_MARK,
                results=str(results),
            )
        except JobFailed as error:
            raise RunFailed("Paddle", str(error)) from None
        return load_arrays(results)

    def _fetching(self, value_ids: Sequence[int] | None) -> Json:
        """The document with inputs named by position, and with fetches of what is wanted."""
        top = pir.top_block(self._document)
        positions = {var.id: i for i, var in enumerate(self._saved.program.body.arguments)}
        columns = {value_id: column for column, value_id in enumerate(value_ids or ())}
        ops: list[Json] = []
        for op in top["ops"]:
            if op["#"] in ("1.data", "1.feed"):
                ops.append(_input(op["O"][0], f"arr_{positions[op['O'][0]['%']]}"))
            elif op["#"] not in ("1.fetch", "0.shadow_output"):
                ops.append(op)
            for result in _results(op):
                if result["%"] in columns:
                    ops += self._fetch(result, columns[result["%"]])
        if value_ids is None:
            for column, value_id in enumerate(_output_ids(top["ops"])):
                [result] = [r for r in _results(self._makers[value_id]) if r["%"] == value_id]
                ops += self._fetch(result, column)
        region = {**self._document["program"]["regions"][0], "blocks": [{**top, "ops": ops}]}
        return {**self._document, "program": {"regions": [region]}}

    def _fetch(self, value: Json, column: int) -> list[Json]:
        """Through a copy, because a later op may overwrite the value."""
        copied, fetched = ({**value, "%": next(self._ids)} for _ in range(2))
        name = ("0.a_str", f"fetched_{column}")
        return [
            _op("1.assign", [value], copied),
            _op("1.fetch", [copied], fetched, name=name, col=("0.a_i32", column)),
        ]


def _results(op: Json) -> list[Json]:
    return [op["O"]] if op["#"] == "p" else list(op["O"])


def _output_ids(ops: list[Json]) -> list[int]:
    ends = [op for op in ops if op["#"] == "1.fetch"]
    ends.sort(key=lambda op: next((a["AT"]["D"] for a in op["A"] if a["N"] == "col"), 0))
    return [op["I"][0]["%"] for op in ends or ops if op["#"] in ("1.fetch", "0.shadow_output")]


def _input(result: Json, name: str) -> Json:
    element, shape, *_ = result["TT"]["D"]
    return _op(
        "1.data",
        [],
        result,
        name=("0.a_str", name),
        shape=("1.a_intarray", shape),
        dtype=("1.a_dtype", dtypes.NAME[dtypes.BY_PIR_TYPE[element["#"]]]),
        place=("1.a_place", [0, 0, ""]),
    )


def _op(kind: str, inputs: list[Json], result: Json, **attributes: tuple[str, object]) -> Json:
    typed = [{"N": key, "AT": {"#": tag, "D": data}} for key, (tag, data) in attributes.items()]
    return {"#": kind, "A": typed, "I": [{"%": x["%"]} for x in inputs], "O": [result], "OA": []}
