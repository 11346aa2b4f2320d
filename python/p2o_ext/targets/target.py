"""All that an export knows of the runtime that it is for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import onnx_ir as ir

from p2o_ext.targets.profile import Profile, find_profile
from p2o_ext.targets.quirks import QUIRKS
from p2o_ext.targets.schemas import data_operand, schema
from p2o_ext.targets.tunings import Tuning


@dataclass(frozen=True)
class Target:
    opset: int
    profile: Profile
    #: The ONNX op types that the user has ruled out.
    without: frozenset[str] = frozenset()
    static_shapes: bool = False
    #: With static shapes: whether a size that has no bound may stay as it is.
    open_sizes: bool = False
    #: Whether an op that would fall back to the CPU counts as missing.
    device_only: bool = False

    @property
    def tuning(self) -> Tuning:
        return self.profile.tuning

    def without_assumed_gaps(self) -> Target:
        """The baseline lists kernels that only some releases of onnxruntime lack."""
        own = self.profile.kernel_from.items() - find_profile(None).kernel_from.items()
        return replace(self, profile=replace(self.profile, kernel_from=dict(own)))

    def rules_out(self, op_type: str) -> bool:
        is_lacking = op_type in self.profile.lacks or self.has_lost(op_type)
        return op_type in self.without or is_lacking

    def has(self, op_type: str, dtype: ir.DataType | None = None) -> bool:
        """`dtype` is that of the op's data: its first input that may be of several dtypes."""
        if self.rules_out(op_type) or not schema(op_type, self.opset):
            return False
        if self.device_only and self.falls_back(op_type, dtype):
            return False
        if dtype is None:
            return True
        allowed = data_operand(op_type, self.opset).dtypes
        return dtype in allowed and self.has_kernel(op_type, dtype)

    def has_fast(self, op_type: str) -> bool:
        is_slow = op_type in self.profile.slow or self.falls_back(op_type)
        return self.has(op_type) and not is_slow

    def falls_back(self, op_type: str, dtype: ir.DataType | None = None) -> bool:
        """Whether the runtime would leave its accelerator for it."""
        below = self.profile.on_device_below
        return bool(below) and (
            self.opset >= below.get(op_type, 0) or (op_type, dtype) in self.profile.on_host
        )

    def has_quirk(self, quirk: str, op_type: str = "") -> bool:
        if quirk not in QUIRKS:
            raise KeyError(quirk)
        if self.static_shapes and quirk == "varying_loop_shapes":
            return True
        return not self.profile.quirks.isdisjoint((quirk, f"{quirk}:{op_type}"))

    def has_lost(self, op_type: str) -> bool:
        return self.opset >= self.profile.lacks_from.get(op_type, math.inf)

    def has_kernel(self, op_type: str, dtype: ir.DataType) -> bool:
        return self.opset >= self.profile.kernel_from.get((op_type, dtype), 0)
