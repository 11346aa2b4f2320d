"""A Paddle program, whichever file format it came from."""

from p2o_ext.program.constant import Constant
from p2o_ext.program.structure import (
    ArrayType,
    Block,
    InferredType,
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
    "Constant",
    "InferredType",
    "Json",
    "ListType",
    "Op",
    "Program",
    "TensorType",
    "Type",
    "Var",
    "make_label",
]
