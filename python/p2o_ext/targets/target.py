"""All that an export knows of the runtime that it is for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from p2o_ext.graph import inference
from p2o_ext.graph.data_shapes import shape_depends_on_data
from p2o_ext.graph.request import Request
from p2o_ext.graph.value import Value
from p2o_ext.targets.faults import FAULTS
from p2o_ext.targets.forms import unsupported_form
from p2o_ext.targets.profile import Profile, find_profile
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
        is_lacking = op_type in self.profile.lacks or self._has_lost(op_type)
        return op_type in self.without or is_lacking

    def has(self, op_type: str, dtype: ir.DataType | None = None) -> bool:
        """`dtype` is that of the op's data: its first input that may be of several dtypes."""
        if self.rules_out(op_type) or not inference.schema(op_type, self.opset):
            return False
        if self.device_only and self.falls_back(op_type, dtype):
            return False
        if dtype is None:
            return True
        allowed = inference.data_operand(op_type, self.opset).dtypes
        return dtype in allowed and self._has_kernel(op_type, dtype)

    def has_fast(self, op_type: str) -> bool:
        is_slow = op_type in self.profile.slow or self.falls_back(op_type)
        return self.has(op_type) and not is_slow

    def falls_back(self, op_type: str, dtype: ir.DataType | None = None) -> bool:
        """Whether the runtime would leave its accelerator for it."""
        below = self.profile.on_device_below
        return bool(below) and (
            self.opset >= below.get(op_type, 0) or (op_type, dtype) in self.profile.on_host
        )

    def data_of(self, op_type: str, inputs: Sequence[Value | None]) -> Value | None:
        position = inference.data_operand(op_type, self.opset).position
        return inputs[position] if position < len(inputs) else None

    def has_fault(self, fault: str, op_type: str = "") -> bool:
        if fault not in FAULTS:
            raise KeyError(fault)
        if self.static_shapes and fault == "varying_loop_shapes":
            return True
        return not self.profile.faults.isdisjoint((fault, f"{fault}:{op_type}"))

    def refusal(self, node: Request) -> str | None:
        """Why the graph may not contain such a standard node, if it may not."""
        name, op_type, inputs = self.profile.name, node.op_type, node.inputs
        if op_type in self.without:
            return f"it needs ONNX {op_type}, which `without` rules out"
        if op_type in self.profile.lacks:
            return f"it needs ONNX {op_type}, which {name} lacks"
        if self._has_lost(op_type):
            since = self.profile.lacks_from[op_type]
            return f"it needs ONNX {op_type}, for which {name} has no kernel from opset {since}"
        data = self.data_of(op_type, inputs)
        if self.device_only and data and data.varies and self.falls_back(op_type, data.element):
            return f"ONNX {op_type} would run on the CPU"
        if data is not None and not self._has_kernel(op_type, data.element):
            dtype = data.element.numpy().name
            wider = "float32" if data.element.is_floating_point() else "int32 or float32"
            return (
                f"it needs ONNX {op_type} for {dtype}, which {name} lacks at opset {self.opset}; "
                f"cast its operand to {wider}"
            )
        is_forbidden = self.has_fault("data_dependent_shapes") and not self.static_shapes
        if is_forbidden and shape_depends_on_data(op_type, inputs, lambda value: value.varies):
            return f"its shape depends on the data, which {name} forbids; pass static_shapes=True"
        never = [*self.profile.never.get(op_type, ()), *self.profile.never.get("any", ())]
        form = unsupported_form(node, self.profile.only.get(op_type, {}), never)
        return form and f"it needs ONNX {op_type} with {form}, which {name} lacks"

    def _has_lost(self, op_type: str) -> bool:
        return self.opset >= self.profile.lacks_from.get(op_type, math.inf)

    def _has_kernel(self, op_type: str, dtype: ir.DataType) -> bool:
        return self.opset >= self.profile.kernel_from.get((op_type, dtype), 0)
