"""Job: load a library of custom ops into Paddle."""

from __future__ import annotations

import functools


@functools.cache
def run(library: str) -> list[str]:
    """The names of its ops."""
    from paddle.utils.cpp_extension import load_op_meta_info_and_register_op

    return list(load_op_meta_info_and_register_op(library))
