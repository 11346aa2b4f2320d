"""The values, ops and blocks of a program."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from onnx_ir import DataType

from p2o_ext.errors import printable
from p2o_ext.program.constant import Constant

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


@dataclass(frozen=True)
class InferredType:
    """What holds of a tensor for this export's inputs. paddle_passes/infer_types.py finds it."""

    dtype: DataType
    #: Numbers, or the symbols of builder/sizes.py.
    dims: tuple[int | str, ...]
    #: For a short integer tensor, such as a shape: what is known of each element.
    sizes: tuple[int | str | None, ...] | None = None
    constant: Constant | None = None
    #: Whether its contents can depend on those of the model's inputs.
    varies: bool = True


@dataclass(eq=False)
class Var:
    """Block.link() fills in where it comes from and goes to."""

    id: int
    type: Type
    #: None for a block's argument or a weight.
    producer: Op | None = field(default=None, repr=False)
    #: The ops that have it as an operand, once for each place.
    uses: list[Op] = field(default_factory=list, repr=False)
    #: Whether some block returns it.
    is_yielded: bool = False
    #: The variable of a legacy file that holds it when its block ends, if there is one.
    name: str = ""
    #: For a tensor, or for each one of a list.
    inferred: InferredType | tuple[InferredType, ...] | None = None

    @property
    def is_used(self) -> bool:
        return self.is_yielded or bool(self.uses)


@dataclass(eq=False)
class Op:
    name: str  # "conv2d", "while", "builtin.combine".
    operands: list[Var | None]
    results: list[Var]
    attributes: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    is_custom: bool = False
    #: The attributes as the file types them, for paddle2onnx. A legacy file has none.
    typed_attributes: list[Json] = field(default_factory=list)
    #: Where the op is in the model. Unique, and the stem of its ONNX nodes' names.
    label: str = ""
    #: Why the reader could not make it an op that converts.
    refusal: str = ""
    #: If a pass made it: the labels of the model's ops that it computes, the chief one first.
    replaces: tuple[str, ...] = ()

    def reads(self) -> Iterator[Var]:
        """Its operands, and all that the ops of its blocks read."""
        yield from filter(None, self.operands)
        for block in self.blocks:
            for op in block.ops:
                yield from op.reads()
            yield from block.yields


def make_label(name: str, position: int, known_as: str) -> str:
    """For an op that no layer names. `known_as` is its weight's name, or its output's."""
    stem = f"{name:.80}.{position}"
    return printable(f"{stem}[{known_as:.200}]" if known_as else stem)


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

    def defined(self) -> Iterator[Var]:
        """Its arguments and its ops' results, those of nested blocks included."""
        yield from self.arguments
        for op in self.ops:
            yield from op.results
            for block in op.blocks:
                yield from block.defined()

    def link(self) -> None:
        """Give each value its producer and uses. A rewrite calls it when it is done."""
        ops = list(self.all_ops())
        blocks = [self, *(block for op in ops for block in op.blocks)]
        groups = [group for op in ops for group in (op.operands, op.results)]
        groups += [group for block in blocks for group in (block.arguments, block.yields)]
        for var in (var for group in groups for var in group if var):
            var.producer, var.uses, var.is_yielded = None, [], False
        for op in ops:
            for operand in filter(None, op.operands):
                operand.uses.append(op)
            for result in op.results:
                result.producer = op
        for var in (var for block in blocks for var in block.yields):
            var.is_yielded = True


@dataclass
class Program:
    version: int
    body: Block  # Its arguments are the model's inputs, and it yields the outputs.
    input_names: list[str]
    output_names: list[str]
    #: The weights that the file's parameter ops stand for.
    parameters: dict[Var, str]
    #: Those that passes have computed from the file's, by name.
    computed_weights: dict[str, Constant] = field(default_factory=dict)
