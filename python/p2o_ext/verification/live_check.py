"""Compare a live Layer with the program that paddle.jit.save made of it, which can lose ops.

Both run in the caller's process, since only there are its device and its custom ops at hand.
"""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.preprocess.feeds import Feeder
from p2o_ext.program import Var
from p2o_ext.read.live import LiveLayer
from p2o_ext.read.live.state import random_state_kept
from p2o_ext.results import TensorInfo
from p2o_ext.samples.arrays import has_shape
from p2o_ext.samples.generate import InputGenerator, declared_inputs, with_dropped_inputs
from p2o_ext.source import ModelSource
from p2o_ext.verification import nondeterminism
from p2o_ext.verification.divergence import ancestry
from p2o_ext.verification.exchange import RunFailed, Sample
from p2o_ext.verification.judge import Judge
from p2o_ext.verification.reference_run import NoInputsFit, generated_run
from p2o_ext.verification.runtime import FLOAT16, FLOAT32
from p2o_ext.worker.client import TIMEOUT_VARIABLE, time_limit
from p2o_ext.worker.jitter import Jitter
from p2o_ext.worker.server import summary

SAVING_CHANGED_IT = (
    "paddle.jit.save is what went wrong: the program that it saves gives other results than the "
    "live Layer. Rewrite what it loses, such as y[0][0] = 5 (write y[0, 0] = 5), a lone x + 1 "
    "(write paddle.add), numbers from NumPy, or the hook of weight_norm or spectral_norm (call "
    "the Layer once after eval()). Or save with another release of Paddle."
)
_DROPOUT_IS_ON = (
    "It seems to drop out at random even in evaluation mode, and paddle.jit.save turns that off. "
    "Pass training=self.training to dropout, or multiply by a mask from paddle.bernoulli."
)
_UNCHECKED = "To export without this check, save it with paddle.jit.save, and export those files."
_MOST_SAMPLES = 2
_SEED = 0x5EED


def check_live(
    source: ModelSource, inputs: Sequence[TensorInfo], feeder: Feeder, samples: Iterable[Sample]
) -> None:
    """Raises unless the two agree. `inputs` are the ONNX file's, and `samples` are the user's."""
    assert source.layer
    check, kept = _Check(source, source.layer), source.saved.program
    whole = source.whole or kept

    def compared(sample: Sample) -> list[Array]:
        arrays = with_dropped_inputs(whole, kept, sample.paddle)
        return check.compare(dict(zip(whole.input_names, arrays, strict=True)))

    has_run, examples = False, source.layer.examples
    declared = declared_inputs(whole)
    if declared and all(x.name in examples and has_shape(examples[x.name], x) for x in declared):
        with contextlib.suppress(RunFailed):  # An example may be there only for its shape.
            check.compare({entry.name: examples[entry.name] for entry in declared})
            has_run = True
    for sample in itertools.islice(samples, _MOST_SAMPLES):
        compared(sample)
        has_run = True
    # Examples are often zeros, which hide much, and the trace may have fixed their sizes.
    generator = InputGenerator(kept, inputs, feeder.saved_names)
    try:
        plans = generator.plans(None)
        generated_run(generator, plans, feeder.for_paddle, compared, check.judge.count_blank)
    except NoInputsFit as error:
        if not has_run:
            raise ExportError(
                f"{source.name} cannot be compared with the program that Paddle makes of it. "
                "Give real inputs, in `samples` or as the examples of `input_spec`. "
                f"{_UNCHECKED}\n{error}"
            ) from None


class _Check:
    def __init__(self, source: ModelSource, layer: LiveLayer) -> None:
        self._name, self._layer = source.name, layer
        self._program = source.whole or source.saved.program
        ops = list(self._program.body.all_ops())
        types = (getattr(var.type, "dtype", None) for var in self._program.body.defined())
        is_half = any(dtype and dtype.name.endswith("FLOAT16") for dtype in types)
        tolerance = FLOAT16 if is_half else FLOAT32
        self.judge = Judge(self._program, tolerance, tolerance.atol / tolerance.rtol)
        self._has_loop = any(op.name == "while" for op in ops)
        self._has_dropout = any(op.name == "dropout" for op in ops)

    def compare(self, feed: Mapping[str, Array]) -> list[Array]:
        """Returns the Layer's outputs. Raises RunFailed if a side cannot take this feed."""
        live, next_number = self._run_layer(feed)
        saved, saved_next_number = self._run_program(feed)
        checks = self.judge.outputs(self._program.output_names, live, saved)

        for column, (var, check) in enumerate(zip(self._program.body.yields, checks, strict=True)):
            theirs, ours = live[column], saved[column]
            # If both have left the generator in one state, then both drew the same numbers.
            is_chance = next_number != saved_next_number and nondeterminism.random_source(var)
            is_equal = check.ok and not (check.error and _is_exact(var, theirs))
            if is_equal or (is_chance and (ours.dtype, ours.ndim) == (theirs.dtype, theirs.ndim)):
                continue
            if not self._is_rounding(feed, column, theirs, ours):
                draws_more = next_number != saved_next_number and self._has_dropout
                cause = _DROPOUT_IS_ON if draws_more else SAVING_CHANGED_IT
                raise ExportError(
                    f"{self._name} was not exported. {cause}\n"
                    f"The saved program's {check.name} differs: {check.detail}."
                )
        return live

    def _is_rounding(
        self, feed: Mapping[str, Array], column: int, live: Array, saved: Array
    ) -> bool:
        """Either side may be the one that rounds."""

        def from_program(seed: int) -> Array:
            return self._run_program(feed, seed)[0][column]

        def from_layer(seed: int) -> Array:
            disturbed = Jitter(seed)
            return self._run_layer({name: disturbed(x) for name, x in feed.items()})[0][column]

        within, tolerance = nondeterminism.is_within_rounding, self.judge.tolerance
        return within(saved, live, tolerance, from_program) or within(
            live, saved, tolerance, from_layer
        )

    def _run_layer(self, feed: Mapping[str, Array]) -> tuple[list[Array], float]:
        """Also returns the random number that Paddle would draw next."""
        limit = _time_limited(time_limit()) if self._has_loop else contextlib.nullcontext()
        try:
            with self._layer.evaluating(), limit:
                # The trace has made constants of any such numbers, and that must show.
                random.seed(_SEED)
                np.random.seed(_SEED)
                return list(map(_comparable, self._layer.call(feed))), _next_number()
        except Exception as error:
            raise RunFailed(self._name, f"{type(error).__name__}: {summary(error)}") from error

    def _run_program(self, feed: Mapping[str, Array], seed: int = 0) -> tuple[list[Array], float]:
        from p2o_ext.worker.paddle_program import PaddleProgram  # It imports Paddle.

        paddle, disturbed = sys.modules["paddle"], Jitter(seed)

        def run() -> list[Array]:
            with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
                program = PaddleProgram(None, str(self._layer.prefix))
                program.prepare()
                if seed:
                    program.change_weights(lambda _, weight: disturbed(weight))
                return program.run({name: disturbed(x.copy()) for name, x in feed.items()})

        try:
            with random_state_kept(), _in_order():
                arrays = paddle.base.dygraph.base.switch_to_static_graph(run)()
                return [_comparable(arrays[i]) for i in self._layer.columns], _next_number()
        except Exception as error:
            raise RunFailed("The program that Paddle saved", summary(error)) from error


def _is_exact(output: Var, values: Array) -> bool:
    """Whether these are integers that no near tie can change, so that even one must not differ."""
    makers = (var.producer for var in ancestry([output]) if var.producer)
    deciding = (op for op in makers if op.name != "cast" and nondeterminism.decides(op))
    return values.dtype.kind != "f" and not any(deciding)


def _comparable(array: Array) -> Array:
    """Paddle gives bfloat16 as uint16. A complex number counts as its two parts."""
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _next_number() -> float:
    paddle = sys.modules["paddle"]
    with paddle.base.dygraph.guard():
        return float(paddle.rand([], "float64"))


@contextlib.contextmanager
def _in_order() -> Iterator[None]:
    """Left alone, the executor may run two random ops in another order than Python did."""
    paddle, flag = sys.modules["paddle"], "FLAGS_new_executor_sequential_run"
    earlier = paddle.get_flags(flag)
    paddle.set_flags({flag: True})
    try:
        yield
    finally:
        paddle.set_flags(earlier)


@contextlib.contextmanager
def _time_limited(seconds: float) -> Iterator[None]:
    """A loop may never end on inputs that were not meant for it."""
    deadline = time.monotonic() + seconds

    def on_call(*_: Any) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"it ran for {seconds:g} s, the limit that {TIMEOUT_VARIABLE} sets")

    if sys.getprofile():  # The user's profiler keeps its place.
        yield
        return
    sys.setprofile(on_call)
    try:
        yield
    finally:
        sys.setprofile(None)
