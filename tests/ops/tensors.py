"""Inputs and graphs that the rows of the tensor ops share."""

import numpy as np
import paddle

from ops.row import Row, big, f32, f64, flags, given, i32

#: A size that is 0 on the row's second run.
NONE = (3, 0)
AT = np.s_
INF = float("inf")
CPU = paddle.CPUPlace()


def number(first, second, dtype="int64"):
    """A 0-D input, with its value on each run."""
    return given(first, dtype, second)


def ids(first, second=None):
    return given(first, "int64", second)


def size(x, axis):
    return paddle.shape(x)[axis]


def assigned(x, index, value):
    return paddle.static.setitem(paddle.assign(x), index, value)


def dtypes(*shape):
    return f32(*shape), f64(*shape), i32(*shape), big(*shape), flags(*shape)


def numbers(*shape):
    return dtypes(*shape)[:-1]


def both_formats(*args, **kwargs):
    return [Row(*args, **kwargs, legacy=legacy) for legacy in (False, True)]
