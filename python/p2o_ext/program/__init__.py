"""A Paddle program, whichever file format it came from."""

from p2o_ext.program.structure import (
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

__all__ = [
    "ArrayType",
    "Block",
    "Json",
    "ListType",
    "Op",
    "Program",
    "TensorType",
    "Type",
    "Var",
    "make_label",
]
