"""Tell where the installed Paddle runs an op otherwise than the Paddle that saved the file did."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.program import Op, Program, TensorType, Var
from p2o_ext.read import versions
from p2o_ext.verification.divergence import ancestry
from p2o_ext.verification.exchange import Sample
from p2o_ext.verification.paddle_side import PaddleSide

#: If the versions part on a smaller share of an op's values, a match still counts.
_TELLING_SHARE = 1e-3
#: For an op on which they may part, though nothing shows that they do.
_PERHAPS = 1e-9


@dataclass(frozen=True)
class _Change:
    """How a kernel changed in some release."""

    release: int
    #: Whether the op means the kernel from before that release.
    is_older: bool
    subject: str
    values: Sequence[Var | None] = ()
    #: From those values: the share of the op's results on which the two kernels part.
    share: Callable[..., float] = lambda: 1.0


class RedefinedOps:
    def __init__(self, program: Program, paddle: PaddleSide) -> None:
        self._paddle = paddle
        #: Each change that matters, with the positions of the outputs that it reaches.
        self._changes: list[tuple[_Change, set[int]]] = [
            (_Change(versions.PADDLE_3, True, subject), columns)
            for subject, columns in paddle.redefined
        ]
        found = [
            (outer, change)
            for outer in program.body.ops
            for op in (outer, *(inner for block in outer.blocks for inner in block.all_ops()))
            for change in _changes(op, paddle.saved_version)
            if change.is_older != (paddle.version < change.release)
        ]
        sources = [ancestry([output]) for output in program.body.yields] if found else []
        for op, change in found:
            columns = {i for i, reached in enumerate(sources) if not reached.isdisjoint(op.results)}
            self._changes.append((change, columns))

    def doubts(self, sample: Sample, mismatched: set[int]) -> dict[int, str]:
        """The positions of the outputs that the installed Paddle cannot judge, and why."""
        wanted = (var for change, _ in self._changes for var in change.values)
        shown = [var for var in wanted if var and self._paddle.can_fetch(var)]
        arrays = dict(zip(shown, self._paddle.values(sample, shown), strict=True))
        reasons: dict[int, str] = {}
        for change, columns in self._changes:
            share = _PERHAPS  # A value inside a loop or branch cannot be fetched.
            if all(var in arrays for var in change.values if var):
                share = change.share(*(var and arrays[var] for var in change.values))
            reason = (
                f"the installed Paddle and the one that saved the model differ in {change.subject}"
            )
            doubted = columns if share > _TELLING_SHARE else columns & mismatched if share else ()
            reasons = dict.fromkeys(doubted, reason) | reasons
        return reasons


def _changes(op: Op, saved_version: int) -> Iterator[_Change]:
    name, settings, operands = op.name.removesuffix("_"), op.attributes, op.operands
    is_marked = bool(settings.get(versions.OLDER_KERNEL))
    if name in ("round", "round_halves_away"):
        scale = 10.0 ** settings.get("decimals", 0)
        yield _Change(
            *(versions.PADDLE_3_1, name != "round", "rounding halves", operands[:1]),
            lambda x: _share(_on_even_half(x * scale)),
        )
    elif name in ("hardshrink", "hardshrink_exclusive"):
        yield _Change(
            *(versions.PADDLE_3_1_1, name != "hardshrink", "hardshrink's threshold", operands[:1]),
            lambda x: _share(np.abs(x) == x.dtype.type(settings["threshold"])),
        )
    elif name.endswith("nearly_equal"):
        yield _Change(
            *(versions.PADDLE_3_1, True, "comparing nearly equal floats", operands[:2]),
            lambda x, y: _share((x != y) & np.isclose(x, y, rtol=0, atol=1e-8)),
        )
    elif name == "trace" and settings["offset"] and operands[0]:
        rank = len(operands[0].type.shape) if isinstance(operands[0].type, TensorType) else 0
        if versions.swaps_trace_axes(settings, rank):
            is_older = saved_version < versions.PADDLE_3_1
            yield _Change(versions.PADDLE_3_1, is_older, "the order of trace's axes")
    elif name == "grid_sample" and settings.get("mode") == "nearest":
        yield _Change(
            *(versions.PADDLE_3_2, is_marked, "a nearest grid_sample's rounding", operands[:2]),
            lambda x, grid: _share(_between_pixels(op, x, grid)),
        )
    elif name.endswith("_interp") and operands[0]:
        yield from _resizing_changes(op, is_marked)


def _share(parted: Array) -> float:
    return float(parted.mean()) if parted.size else 0.0


def _on_even_half(x: Array) -> Array:
    """Where rounding to even and rounding away from zero part."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(x) % 2 == 0.5)


def _between_pixels(op: Op, x: Array, grid: Array) -> Array:
    sizes = np.array(x.shape[:1:-1], grid.dtype)
    is_aligned = op.attributes["align_corners"]
    at = (grid + 1) * (sizes - 1) / 2 if is_aligned else (grid + 1) * sizes / 2 - 0.5
    with np.errstate(invalid="ignore"):
        parted = at % 1 == 0.5  # Reflection may turn an odd half into an even one.
    if x.ndim == 5 and op.attributes["padding_mode"] == "zeros":
        # The older kernel tests the bounds before it rounds.
        parted |= ((at > -0.5) & (at < 0)) | ((at > sizes - 1) & (at < sizes - 0.5))
    return np.asarray(parted.any(-1))


def _resizing_changes(op: Op, is_marked: bool) -> Iterator[_Change]:
    x, size, size_list, _ = op.operands
    is_channels_last = str(op.attributes.get("data_format")).endswith("C")

    def lengths(array: Array) -> Array:
        return np.array(array.shape[1:-1] if is_channels_last else array.shape[2:])

    if op.name in ("linear_interp", "trilinear_interp"):
        yield _Change(
            *(versions.PADDLE_3_3, is_marked, "resizing to a length of 1", [x, op.results[0]]),
            lambda before, after: float(((lengths(after) == 1) & (lengths(before) > 1)).any()),
        )
    # The reader of a legacy file has put an op that computes the sizes before it.
    sizing = (
        size.producer if size and size.producer and size.producer.name == "scaled_sizes" else op
    )
    scales, given = sizing.attributes.get("scale") or [], sizing.operands[-1]
    is_scaled = sizing is not op or (is_marked and not (size or size_list))

    def share(before: Array, after: Array, factors: Array | None) -> float:
        used = np.ravel(scales if factors is None else factors).astype(np.float32)
        if used.size not in (1, lengths(before).size):
            return _PERHAPS
        if ((lengths(before).astype(np.float32) * used).astype(np.int64) != lengths(after)).any():
            return 1.0
        return _PERHAPS * bool(op.name == "nearest_interp" and (used * 64 % 1).any())

    if is_scaled and (given or any(scale * 64 % 1 for scale in scales)):
        values = [x, op.results[0], given]
        yield _Change(versions.PADDLE_3_3, True, "the precision of a scale factor", values, share)
