"""What Paddle needs to run a model.json for `verify`: where its values are, and stand-ins."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from p2o_ext.program import Json
from p2o_ext.read import pir

_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", pir.CUSTOM_DIALECT: "custom_op"}
_FIRST_SPARE_ID = 2**41


class Place(NamedTuple):
    """A result of an op outside any loop or branch, as found in the program that Paddle loads."""

    op: str
    namesakes: int  # How many such ops there are.
    ordinal: int
    result: int


class PirFile:
    def __init__(self, path: Path) -> None:
        self._document = pir.load_document(path, shown_as=path)
        self._top = pir.top_block(self._document)
        self._blocks = list(pir.all_blocks(self._top))

    def op_names(self) -> set[str]:
        """With their dialects, as in "pd_op.conv2d". Those that no output needs are among them."""
        return {_name(op) for block in self._blocks for op in block["ops"]}

    def places(self) -> dict[int, Place]:
        """By the values' ids."""
        totals, seen, places = Counter(map(_name, self._top["ops"])), Counter[str](), {}
        for op in self._top["ops"]:
            name = _name(op)
            for position, result in enumerate(_results(op)):
                places[result["%"]] = Place(name, totals[name], seen[name], position)
            seen[name] += 1
        return places

    def stand_in_for(self, custom_op: str, mark: str, copy: Path) -> None:
        """Write a copy that Paddle loads without the op's library.

        Each such op, which has one result, becomes an add_n whose struct_name is `mark`.
        """
        types = {r["%"]: r["TT"] for b in self._blocks for op in b["ops"] for r in _results(op)}
        types |= {entry["#"]: entry["TT"] for b in self._blocks for entry in b.get("args", ())}
        marked = [{"N": "struct_name", "AT": {"#": "0.a_str", "D": mark}}]
        for block in self._blocks:
            ops = []
            for op in block["ops"]:
                if op["#"] != f"{pir.CUSTOM_DIALECT}.{custom_op}":
                    ops.append(op)
                    continue
                listed = {"%": _FIRST_SPARE_ID + op["O"][0]["%"]}
                typed = {**listed, "TT": {"#": "0.t_vec", "D": [types[x["%"]] for x in op["I"]]}}
                ops.append({"#": "0.combine", "A": [], "I": op["I"], "O": [typed], "OA": []})
                ops.append({"#": "1.add_n", "A": marked, "I": [listed], "O": op["O"], "OA": []})
            block["ops"] = ops
        copy.write_text(json.dumps(self._document), encoding="utf-8")


def _name(op: Json) -> str:
    if op["#"] == "p":
        return "builtin.parameter"
    dialect, _, name = op["#"].partition(".")
    return f"{_DIALECTS.get(dialect, dialect)}.{name}"


def _results(op: Json) -> list[Json]:
    return [op["O"]] if op["#"] == "p" else list(op["O"])
