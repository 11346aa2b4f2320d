"""Job: load a library of custom ops into Paddle."""

from __future__ import annotations

from typing import Any


def run(library: str) -> dict[str, Any]:
    """Each new op's slots in their declared order, and its attributes' types."""
    from paddle.base.framework import OpProtoHolder
    from paddle.base.proto.framework_pb2 import AttrType
    from paddle.utils.cpp_extension import load_op_meta_info_and_register_op

    names = load_op_meta_info_and_register_op(library)
    return {
        proto.type: {
            "inputs": [slot.name.partition("@")[0] for slot in proto.inputs],
            "outputs": [slot.name.partition("@")[0] for slot in proto.outputs],
            "attributes": {item.name: AttrType.Name(item.type) for item in proto.attrs},
        }
        for proto in map(OpProtoHolder.instance().get_op_proto, names)
    }
