"""Write small legacy programs field by field, with Paddle's own schema."""

import numpy as np
from paddle.base.proto import framework_pb2 as pb

_DTYPES = {"bool": 0, "int16": 1, "int32": 2, "int64": 3, "float16": 4, "float32": 5, "int8": 21}
_DENSE, _ARRAY = 7, 13


class File:
    def __init__(self, version=2_006_002):
        self.message = pb.ProgramDesc()
        if version is not None:
            self.message.version.version = version
        self.top = self.block()

    def block(self):
        return Block(self.message.blocks.add(idx=len(self.message.blocks), parent_idx=0))

    def save(self, folder, inputs, outputs):
        """`inputs` and `outputs` name variables of the top block, with spaces between."""
        for column, name in enumerate(inputs.split()):
            self.top.op("feed", {"X": "feed"}, {"Out": name}, col=column)
        for column, name in enumerate(outputs.split()):
            self.top.op("fetch", {"X": name}, {"Out": "fetch"}, col=column)
        (folder / "model.pdmodel").write_bytes(self.message.SerializeToString())
        return folder


class Block:
    def __init__(self, message):
        self.message = message

    def declare(self, names, shape, dtype="float32", array=False, persistable=False):
        for name in names.split():
            var = self.message.vars.add(name=name, persistable=persistable)
            var.type.type = _ARRAY if array else _DENSE
            tensor = (var.type.tensor_array if array else var.type.dense_tensor).tensor
            tensor.data_type = _DTYPES[dtype]
            tensor.dims.extend(shape)

    def op(self, kind, inputs, outputs, **attributes):
        op = self.message.ops.add(type=kind)
        for slots, given in ((op.inputs, inputs), (op.outputs, outputs)):
            for slot, names in given.items():
                slots.add(parameter=slot, arguments=names.split())
        for name, value in attributes.items():
            op.attrs.add(name=name, **_fields(value))


def _fields(value):
    if isinstance(value, Block):
        return {"type": pb.BLOCK, "block_idx": value.message.idx}
    if isinstance(value, list) and any(isinstance(number, float) for number in value):
        return {"type": pb.FLOATS, "floats": value}
    if isinstance(value, list):
        return {"type": pb.INTS, "ints": value}
    kind, field = {
        bool: (pb.BOOLEAN, "b"),
        int: (pb.INT, "i"),
        float: (pb.FLOAT, "f"),
        str: (pb.STRING, "s"),
    }[type(value)]
    return {"type": kind, field: value}


def weight_bytes(array, lod=()):
    """A tensor as Paddle saves it."""
    dtype = _DTYPES[array.dtype.name]
    description = pb.VarType.TensorDesc(data_type=dtype, dims=array.shape).SerializeToString()
    levels = b"".join(np.uint64([8 * len(level), *level]).tobytes() for level in lod)
    head = np.uint32(0).tobytes() + np.uint64(len(lod)).tobytes() + levels
    return head + np.int32([0, len(description)]).tobytes() + description + array.tobytes()
