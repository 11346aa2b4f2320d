"""A Paddle program, whichever file format it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from onnx_ir import DataType

Json = dict[str, Any]


@dataclass(frozen=True)
class TensorType:
    """A type as the file declares it, which can be wrong. Unknown sizes are None."""

    dtype: DataType
    shape: tuple[int | None, ...]


@dataclass(frozen=True)
class ArrayType:
    """A tensor array: a list that grows at run time."""

    element: TensorType


@dataclass(frozen=True)
class ListType:
    """A list of tensors whose length is fixed."""

    items: tuple[Type, ...]


Type = TensorType | ArrayType | ListType | None


@dataclass(eq=False)
class Var:
    id: int
    type: Type


@dataclass(eq=False)
class Op:
    name: str  # "conv2d", "while", "builtin.combine".
    operands: list[Var | None]
    results: list[Var]
    attributes: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    is_custom: bool = False
    #: The attributes as the file types them, for the host.
    typed_attributes: list[Json] = field(default_factory=list)
    #: Where the op is in the model. Unique, and the stem of its ONNX nodes' names.
    label: str = ""


@dataclass(eq=False)
class Block:
    arguments: list[Var]
    ops: list[Op]
    yields: list[Var]

    def all_ops(self) -> Iterator[Op]:
        """In the order of the file, those of nested blocks included."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.all_ops()


@dataclass
class Program:
    version: int
    body: Block  # Its arguments are the model's inputs, and it yields the outputs.
    input_names: list[str]
    output_names: list[str]
    #: The weights that the file's parameter ops stand for.
    parameters: dict[Var, str]
