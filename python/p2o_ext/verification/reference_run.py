"""Choose the inputs of a verification, and get the reference's results for them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.results import TensorInfo
from p2o_ext.source import ModelSource
from p2o_ext.verification.exchange import RECORD_ELSEWHERE, RunFailed
from p2o_ext.verification.generate import generate_inputs, plans
from p2o_ext.verification.preprocessing import configured_image_size
from p2o_ext.worker.client import JobCrashed

Reference = Callable[[Sequence[Array]], list[Array]]
#: Each costs a new start of Paddle, and a repeated one is hardly about the sizes.
_MOST_CRASHES = 1


@dataclass(frozen=True)
class ReferenceRun:
    inputs: list[Array]
    expected: list[Array]
    notes: tuple[str, ...] = ()


def make_reference_run(
    source: ModelSource, ends: Sequence[TensorInfo], fed: Mapping[int, Array], reference: Reference
) -> ReferenceRun:
    """`ends` describes each of the program's inputs. Those not `fed`, by position, are made up."""
    remedy = "" if source.layer else f" If the fault is this Paddle's: {RECORD_ELSEWHERE}"
    if len(fed) == len(ends):
        inputs = [fed[position] for position in range(len(ends))]
        try:
            return ReferenceRun(inputs, reference(inputs))
        except RunFailed as error:
            raise ExportError(f"{error}{remedy}") from None
    program, failures, crashes = source.saved.program, [], 0
    for plan in plans(program, ends, configured_image_size(source.saved.path.parent)):
        inputs = generate_inputs(program, ends, plan.shapes, fed)
        try:
            expected = reference(inputs)
            if _nans(expected):  # A logarithm or a root, perhaps.
                positive = generate_inputs(program, ends, plan.shapes, fed, positive=True)
                if _nans(results := reference(positive)) < _nans(expected):
                    inputs, expected = positive, results
        except RunFailed as error:
            failures.append(f"{error} {ask_for_feed(ends, inputs)}{remedy}")
            crashes += isinstance(error.__cause__, JobCrashed)
            if crashes > _MOST_CRASHES:
                break
            continue
        note = "Paddle cannot run a generated batch of 2, so the batch was 1."
        return ReferenceRun(inputs, expected, () if plan.shows_batch_mixing else (note,))
    raise ExportError(failures[0])


def ask_for_feed(ends: Sequence[TensorInfo], inputs: Sequence[Array]) -> str:
    shapes = ", ".join(f"{end.name} {list(x.shape)}" for end, x in zip(ends, inputs, strict=True))
    return f"They were generated ({shapes}), and may not suit it: give a feed."


def _nans(arrays: Sequence[Array]) -> int:
    return sum(int(np.isnan(array).sum()) for array in arrays)
