"""Where two right implementations may differ: random numbers, ties, and rounding."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.program import Op, Var
from p2o_ext.verification.compare import Tolerance, differences
from p2o_ext.verification.divergence import ancestry

_RANDOM = frozenset(
    """bernoulli binomial dirichlet exponential gaussian gaussian_inplace gumbel_softmax multinomial
    poisson randint randperm standard_gamma top_p_sampling truncated_gaussian_random uniform
    uniform_inplace uniform_random_batch_size_like""".split()
)
#: Ops that round nothing themselves, so that equal operands must give equal results.
EXACT = frozenset(
    """argmax argmin argsort bucketize cast ceil equal floor greater_equal greater_than less_equal
    less_than not_equal round searchsorted sign topk trunc""".split()
)
#: Ops that leave the order of equal scores open -> the operand that holds the scores.
_UNSTABLE = {"matrix_nms": 1, "generate_proposals": 0, "generate_proposals_v1": 0}
_BEST_SCORES = 100
#: Pairs of opposite disturbances. See worker/jobs/jitter.py.
_JITTERS = (1, -1, 2, -2, 3, -3)
#: An error is put down to rounding if Paddle's own result moves by this share of it.
_SHARE = 1 / 8
#: No further disturbance will explain an error of this many times the movement so far.
_HOPELESS = 1000


def is_random(op: Op) -> bool:
    draws = op.name in ("dropout", "rrelu") and not op.attributes.get("is_test", True)
    inner = (x for block in op.blocks for x in block.ops)
    return draws or op.name in _RANDOM or any(map(is_random, inner))


def random_source(var: Var) -> Op | None:
    makers = (x.producer for x in ancestry([var]) if x.producer and is_random(x.producer))
    return min(makers, key=lambda op: op.label, default=None)


def decides(op: Op) -> bool:
    """Whether the last digit of an operand can change the whole result."""
    selects = any(part in op.name for part in ("nms", "proposals"))
    return op.name in EXACT or selects or any(decides(x) for b in op.blocks for x in b.ops)


def sorted_operand(op: Op) -> Var | None:
    """What `op` sorts, if it leaves the order of equal values open."""
    if op.name == "topk" or (op.name == "argsort" and not op.attributes.get("stable")):
        return op.operands[0]
    return op.operands[_UNSTABLE[op.name]] if op.name in _UNSTABLE else None


def picks_equal_values(op: Op, x: Array, theirs: Array, ours: Array) -> bool:
    """Whether our indices into `x` differ from Paddle's only among equal values."""
    axis = op.attributes.get("axis", -1)
    if not x.ndim or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    in_range = ours.dtype.kind == "i" and ((ours >= 0) & (ours < x.shape[axis])).all()
    if not in_range or not np.diff(np.sort(ours, axis), axis=axis).all():
        return False
    picked = [np.take_along_axis(x, indices, axis) for indices in (theirs, ours)]
    if not op.attributes.get("sorted", True):
        picked = [np.sort(values, axis) for values in picked]
    return np.array_equal(picked[0], picked[1], equal_nan=x.dtype.kind == "f")


def best_scores_tie(scores: Array) -> bool:
    best = np.sort(scores, axis=None)[-_BEST_SCORES:]
    return len(np.unique(best)) <= len(best) / 2


def is_within_rounding(
    theirs: Array, ours: Array, tolerance: Tolerance, disturbed: Callable[[int], Array]
) -> bool:
    """Whether Paddle's own result moves about as far, and in about as many places, as ours is off.

    `disturbed` gives Paddle's result when its inputs and weights change in their last digits.
    """
    if (ours.dtype, ours.ndim) != (theirs.dtype, theirs.ndim):
        return False
    if ours.shape != theirs.shape:
        gap = np.abs(np.subtract(ours.shape, theirs.shape))
        moves = (np.abs(np.subtract(disturbed(seed).shape, theirs.shape)) for seed in _JITTERS)
        return any((move >= gap * _SHARE).all() for move in moves)
    is_float = theirs.dtype.kind == "f"

    def distance(other: Array) -> Array:
        return differences(theirs, other) if is_float else (theirs != other).astype(np.float64)

    gaps = distance(ours)
    gaps = np.sort(gaps[gaps > (tolerance.allowed_by_part(theirs) if is_float else 0)])[::-1]
    moved = np.zeros(theirs.shape)
    for seed in _JITTERS if gaps.size else ():
        if (other := disturbed(seed)).shape == theirs.shape:
            moved = np.maximum(moved, distance(other))
        largest = np.sort(moved, axis=None)[::-1]
        # Each movement may account for two errors.
        if (largest[np.arange(gaps.size) // 2] >= gaps * _SHARE).all():
            return True
        if seed < 0 < largest[0] < gaps[0] / _HOPELESS:
            break
    return False
