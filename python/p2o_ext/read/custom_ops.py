"""Keep a custom op apart from the op of Paddle's that has its name."""

from __future__ import annotations

import functools

from p2o_ext import _core

PREFIX = "custom_op."
#: The toolkits' custom ops that have mappers.
_TOOLKIT_OPS = ("grid_sample_3d", "ms_deform_attn", "ms_deformable_attn", "nms_rotated", "rbox_iou")
#: Ops without a mapper that the readers and passes know by name.
_STRUCTURE = ("if", "select_input", "unsaved_state", "while", "yield")


def custom_name(name: str) -> str:
    """What a Program calls the custom op. No pass or mapper knows a name with the prefix."""
    return PREFIX + name if name in _taken_names() else name


@functools.cache
def _taken_names() -> frozenset[str]:
    return frozenset((*_STRUCTURE, *_core.table())).difference(_TOOLKIT_OPS)
