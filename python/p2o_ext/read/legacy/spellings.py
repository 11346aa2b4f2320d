"""The table of legacy ops: how each one's slots and attributes become those of a PIR op.

Each table of ops/*.toml has the name of a legacy op, and these keys, all optional:

    op = "pool2d"               The PIR op, if its name differs.
    also = "sin cos=cosine"     More legacy ops with this spelling, each `name` or `name=PIR op`.
    inputs = "X Y? Z* A|@a"     The operands in PIR's order; "X" if absent. `?` may be absent, `*`
                                is a list, `|` takes the first that the file has, and `@a` is the
                                attribute `a` as a tensor.
    outputs = "Out Parts* ~M"   The results in PIR's order; "Out" if absent. `~` does not overwrite
                                its variable.
    defaults = { axis = -1 }    The attributes that an older file may lack, and Paddle's values.
    required = "shape"          The attributes that have no default.
    formerly = { a = "axis" }   What some of those were called in earlier files.
    renamed = { dim = "axis" }  Their names in PIR, where those differ. A `dtype` becomes its name.
    only = { mode = 0 }         Attributes that PIR lacks, and the one value that means the same.
    ignored = "in_dtype"        Attributes and inputs that do not change the result.
    reduces = true              It can give one number, which had shape [1] before Paddle 2.6.
    rewrite = "pad2d"           A function of rewrites.py, for what this table cannot say.

common.toml has what holds for every op.
"""

from __future__ import annotations

import functools
import re
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any


@dataclass(frozen=True)
class Spelling:
    op: str
    inputs: str = "X"
    outputs: str = "Out"
    defaults: dict[str, Any] = field(default_factory=dict)
    required: str = ""
    formerly: dict[str, str] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    only: dict[str, Any] = field(default_factory=dict)
    ignored: str = ""
    reduces: bool = False
    rewrite: str = ""


@dataclass(frozen=True)
class Common:
    ignored: re.Pattern[str]
    only: dict[str, Any]
    slots: dict[str, dict[str, str]]
    sequence_ops: re.Pattern[str]
    quantising_ops: re.Pattern[str]
    own_ops: re.Pattern[str]
    own_ops_of_paddle_3: re.Pattern[str]


@functools.cache
def spellings() -> dict[str, Spelling]:
    table: dict[str, Spelling] = {}
    for file in files(__package__).joinpath("ops").iterdir():
        if not file.name.endswith(".toml"):
            continue
        for first, entry in tomllib.loads(file.read_text("utf-8")).items():
            for names in (f"{first}={entry.pop('op', '')}", *entry.pop("also", "").split()):
                name, _, op = names.partition("=")
                assert name not in table, name
                table[name] = Spelling(op or name, **entry)
    return table


@functools.cache
def common() -> Common:
    entries = tomllib.loads(files(__package__).joinpath("common.toml").read_text("utf-8"))
    only, slots = entries.pop("only"), entries.pop("slots")
    patterns = {key: re.compile("|".join(text.split())) for key, text in entries.items()}
    return Common(only=only, slots=slots, **patterns)
