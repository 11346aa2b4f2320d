"""The protobuf schema of a ProgramDesc, as far as an inference model needs it."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

#: Message -> field -> its number and type; "*" repeats. Enums are read as numbers and text as
#: bytes, so that no value fails to parse.
_MESSAGES = {
    "Program": {"blocks": (1, "Block*"), "version": (4, "Version")},
    "Version": {"number": (1, "int64")},
    "Block": {"variables": (3, "Variable*"), "ops": (4, "Op*")},
    "Variable": {"name": (1, "bytes"), "type": (2, "Type"), "persistable": (3, "bool")},
    "Type": {"kind": (1, "int32"), "dense": (3, "Holder"), "array": (4, "Holder")},
    "Holder": {"tensor": (1, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "sizes": (2, "int64*")},
    "Op": {
        "inputs": (1, "Slot*"),
        "outputs": (2, "Slot*"),
        "type": (3, "bytes"),
        "attributes": (4, "Attribute*"),
    },
    "Slot": {"name": (1, "bytes"), "variables": (2, "bytes*")},
    "Attribute": {
        "name": (1, "bytes"),
        "kind": (2, "int32"),
        "int": (3, "int32"),
        "float": (4, "float"),
        "string": (5, "bytes"),
        "ints": (6, "int32*"),
        "floats": (7, "float*"),
        "strings": (8, "bytes*"),
        "bool": (10, "bool"),
        "bools": (11, "bool*"),
        "block": (12, "int32"),
        "long": (13, "int64"),
        "blocks": (14, "int32*"),
        "longs": (15, "int64*"),
        "doubles": (16, "double*"),
        "variable": (17, "bytes"),
        "variables": (18, "bytes*"),
        "double": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "Scalar*"),
    },
    "Scalar": {
        "kind": (1, "int32"),
        "bool": (2, "bool"),
        "long": (3, "int64"),
        "double": (4, "double"),
    },
}

#: An attribute's kind -> the field that holds its value.
ATTRIBUTE_FIELDS = dict(
    enumerate(
        "int float string ints floats strings bool bools block long blocks longs doubles "
        "variable variables double scalar scalars".split()
    )
)
SCALAR_FIELDS = {1: "bool", 2: "long", 3: "double"}
#: Kinds of variable.
DENSE_TENSOR, TENSOR_ARRAY = 7, 13


@functools.cache
def program_message() -> Any:
    """The class, in a pool of its own: Paddle's may be loaded too."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="legacy.proto", package="legacy")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spelling) in fields.items():
            kind = spelling.removesuffix("*")
            label = field.LABEL_OPTIONAL if kind == spelling else field.LABEL_REPEATED
            added = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".legacy.{kind}"
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("legacy.Program"))
