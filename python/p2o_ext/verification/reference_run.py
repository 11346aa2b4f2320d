"""Find generated inputs on which the reference runs and shows something."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.samples.generate import Contents, InputGenerator, Plan
from p2o_ext.verification.exchange import RunFailed, Sample
from p2o_ext.worker.client import JobCrashed

Reference = Callable[[Sample], list[Array]]
#: Each costs a new start of Paddle, and a repeated one is hardly about the sizes.
_MOST_CRASHES = 1


@dataclass(frozen=True)
class ReferenceRun:
    sample: Sample
    expected: list[Array]
    shows_batch_mixing: bool = True


class NoInputsFit(ExportError):
    """The reference fails on all the generated inputs."""


def generated_run(
    generator: InputGenerator,
    plans: Iterable[Plan],
    for_paddle: Callable[[Sequence[Array]], list[Array]],
    reference: Reference,
    count_blank: Callable[[Sequence[Array]], int],
) -> ReferenceRun:
    """At the first sizes that run, the contents that leave the fewest outputs NaN or blank."""
    failures: list[str] = []
    crashes = 0
    for plan in plans:
        best, least = None, (0, 0)
        for contents in plan.contents:
            arrays = generator.arrays(plan.shapes, contents)
            sample = Sample("", arrays, for_paddle(arrays))
            try:
                expected = reference(sample)
            except RunFailed as error:
                failures.append(f"{error} {ask_for_samples(generator, arrays)}")
                crashes += isinstance(error.__cause__, JobCrashed | TimeoutError)
                if crashes <= _MOST_CRASHES and _may_depend_on_values(error, contents):
                    continue
                break
            flaws = _nans(expected), count_blank(expected)
            if not best or flaws < least:
                best, least = ReferenceRun(sample, expected, plan.shows_batch_mixing), flaws
            if not any(flaws):
                break
        if best:
            return best
        if crashes > _MOST_CRASHES:
            break
    raise NoInputsFit(failures[0])


def ask_for_samples(generator: InputGenerator, arrays: Sequence[Array]) -> str:
    pairs = zip(generator.inputs, arrays, strict=True)
    shapes = ", ".join(f"{entry.name} {list(array.shape)}" for entry, array in pairs)
    return f"They were generated ({shapes}), and may not suit it: give a feed of real samples."


def _may_depend_on_values(error: RunFailed, contents: Contents) -> bool:
    """A loop may never end for negative numbers. Most other failures are about the sizes."""
    return isinstance(error.__cause__, TimeoutError) and contents is not Contents.PIXELS


def _nans(arrays: Sequence[Array]) -> int:
    return sum(int(np.isnan(array).sum()) for array in arrays)
