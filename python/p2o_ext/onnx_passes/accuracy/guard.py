"""Hold a model of lower precision to a tolerance, on samples that calibration has not seen."""

from __future__ import annotations

import hashlib
import math
import numbers
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError, OptionError
from p2o_ext.onnx_passes.accuracy.metric import DEFAULT_TOLERANCE, default_metric, shows_nothing
from p2o_ext.onnx_passes.accuracy.record import Record
from p2o_ext.onnx_passes.accuracy.running import running
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.coordinates import Coordinates
from p2o_ext.progress import progress
from p2o_ext.results import Precision
from p2o_ext.samples import NamedFeed

_T = TypeVar("_T")

FEWEST_SAMPLES = 8
#: One sample in this many is held out.
_HELD_OUT_EVERY = 3
#: Outputs that differ by less than this, from sample to sample, do not depend on the input.
_LEAST_VARIATION = 1e-4
#: Ranking runs the model about this many times in all, on at least two samples for each layer.
_RANKING_RUNS = 360
_SELECTING = ("ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "TopK")


@dataclass(frozen=True)
class Errors:
    """Means over the held-out samples."""

    chosen: float
    default: float


class Guard:
    def __init__(self, model: ir.Model, context: PassContext, kind: str) -> None:
        """`model` is still float32."""
        assert context.samples is not None
        self._context, self._kind, self._metric = context, kind, context.options.metric
        self.tolerance = context.options.tolerance or DEFAULT_TOLERANCE
        self._folder = Path(tempfile.mkdtemp(dir=context.scratch))
        self._watched = _smooth_results(model.graph)
        distinct, telling = self._run_in_float(model)
        self._held_out = telling[1::_HELD_OUT_EVERY]
        self._for_ranking = [i for i in telling if i not in self._held_out]
        self.calibration = context.samples.take([i for i in distinct if i not in self._held_out])

    def _run_in_float(self, model: ir.Model) -> tuple[list[int], list[int]]:
        """Keeps the outputs on disk. Returns the distinct samples, and those not blank."""
        samples = self._context.samples
        assert samples is not None
        distinct: dict[bytes, int] = {}
        telling, first, variation = list[int](), None, 0.0
        with running(model, self._context) as run:
            for i, sample in enumerate(samples.with_progress("Running in float32")):
                if distinct.setdefault(_digest(sample), i) != i:
                    continue
                if shows_nothing(outputs := run(sample)):
                    continue
                np.savez(self._folder / f"{i}.npz", *outputs)
                telling.append(i)
                first = first or outputs
                if variation < _LEAST_VARIATION:
                    variation = default_metric(first, outputs)
        wanted = f"Give at least {FEWEST_SAMPLES} real inputs of the model, and better 100."
        if len(distinct) < FEWEST_SAMPLES:
            raise OptionError(
                f"There are too few samples to measure the error of {self._kind}: "
                f"{len(distinct)} that differ. {wanted} A batch counts as one."
            )
        if len(telling) < FEWEST_SAMPLES or variation < _LEAST_VARIATION:
            blank = len(distinct) - len(telling)
            cause = f"blank for {blank} of the {len(distinct)}" if blank else "the same for all"
            raise OptionError(
                f"The samples show nothing: the float model's outputs are {cause}, so they cannot "
                f"tell the error of {self._kind}. {wanted}"
            )
        return list(distinct.values()), telling

    def measure(self, trial: ir.Model) -> Errors:
        assert self._context.samples is not None
        samples = self._context.samples.take(self._held_out).with_progress("Measuring the error")
        errors = []
        with running(trial, self._context) as run:
            for i, sample in zip(self._held_out, samples, strict=True):
                with np.load(self._folder / f"{i}.npz") as saved:
                    expected, got = list(saved.values()), run(sample)
                default = default_metric(expected, got)
                is_custom = self._metric is not None and math.isfinite(default)
                errors.append((self._custom(expected, got) if is_custom else default, default))
        return Errors(*map(float, np.mean(errors, axis=0)))

    def passes(self, errors: Errors, share: float = 1) -> bool:
        return errors.chosen <= share * self.tolerance

    def harms(
        self, model: ir.Model, parts: Sequence[_T], alone: Callable[[_T], ir.Model]
    ) -> dict[_T, float]:
        """The squared error when one part alone has the lower precision. Such errors add up.

        A user's metric may be a count that one layer does not change, so it is not used here.
        """
        assert self._context.samples is not None
        count = max(_RANKING_RUNS // max(len(parts), 1), 2)
        stride = max(len(self._for_ranking) // count, 1)
        samples = self._context.samples.take(self._for_ranking[::stride][:count])
        with running(model, self._context, self._watched) as run:
            expected = list(map(run, samples))
        harms = {}
        with progress("Ranking the layers", len(parts), "layer") as advance:
            for part in parts:
                with running(alone(part), self._context, self._watched) as run:
                    errors = list(map(default_metric, expected, map(run, samples)))
                harms[part] = min(float(np.mean(errors)), 1e3) ** 2
                advance(1)
        return harms

    def accept(self, model: ir.Model, errors: Errors, kept_float: Mapping[str, str]) -> None:
        count, metric = len(self._held_out), "custom" if self._metric else "default"
        record = Record(self._kind, metric, self.tolerance, errors.chosen, count, errors.default)
        model.metadata_props.update(record.as_metadata())
        self._context.precision = Precision(errors.chosen, self.tolerance, count, kept_float)

    def refusal(self, whole: Errors, least: Errors) -> ExportError:
        option = "int8" if self._kind == "int8" else "fp16"
        return ExportError(
            f"No layer can be {self._kind} within the tolerance of {self.tolerance:.3g}. Raise "
            f"`tolerance`, give a `metric` that suits the model, or export without {option}. On "
            f"{len(self._held_out)} held-out samples, the error is {whole.chosen:.3g} with every "
            f"layer in {self._kind}, and {least.chosen:.3g} with only the least harmful one."
        )

    def _custom(self, expected: list[Array], got: list[Array]) -> float:
        assert self._metric
        try:
            error = self._metric(expected, got)
        except Exception as cause:
            raise OptionError(
                f"`metric` raised {type(cause).__name__}: {cause!s:.300}. It is given two lists of "
                "arrays: the float model's outputs, and those to judge."
            ) from cause
        number = (
            error.item()
            if isinstance(error, np.ndarray | np.generic) and error.size == 1
            else error
        )
        if not isinstance(number, numbers.Real) or math.isnan(number):
            raise OptionError(f"`metric` must return one number, the error, not {error!r:.80}.")
        return float(number)


def first_passing(
    count: int, measure: Callable[[int], Errors], passes: Callable[[Errors], bool]
) -> int:
    """Of `count` ever safer choices, by bisection. `count` if even the last one fails."""
    return bisect_left(range(count), True, key=lambda i: passes(measure(i)))


def _digest(sample: NamedFeed) -> bytes:
    digest = hashlib.sha256()
    for name, array in sample.feed.items():
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise OptionError(
                f"The input {name} of {sample.name} holds NaN. Leave that sample out."
            )
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.digest()


def _smooth_results(graph: ir.Graph) -> list[str] | None:
    """A choice of labels or boxes hides small errors, so ranking looks at the layers before it."""
    if not any(node.op_type in _SELECTING for node in graph.all_nodes()):
        return None
    return [str(node.outputs[0].name) for node in Coordinates(graph).heads] or None
