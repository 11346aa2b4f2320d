"""Turn the example arguments of a live model into the InputSpecs that Paddle traces it with."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from p2o_ext.errors import OptionError
from p2o_ext.options import Options

#: What Paddle calls a tensor that the user has not named.
_AUTOMATIC_NAME = re.compile(r"(eager_tmp|generated_tensor|dygraph_tmp)_\d+")

#: The keys and positions that lead to a tensor in nested containers.
Route = tuple[Any, ...]


def as_specs(
    function: Any, given: Any, options: Options, must_name: bool
) -> tuple[list[Any], dict[str, NDArray[Any]]]:
    """An argument for each parameter, with an InputSpec for each tensor; and the examples by name.

    An axis that input_shapes changes is changed before the trace, which would build its size in.
    Paddle names the InputSpecs nested in a Layer's arguments, unless `must_name`.
    """
    paddle = sys.modules["paddle"]
    arguments = _by_parameter(getattr(function, "dygraph_function", function), given, function)
    specs, examples = [], {}

    def converted(route: Route, item: Any) -> Any:
        place = "_".join(map(str, route))
        if isinstance(item, paddle.static.InputSpec):
            name = item.name or (place if must_name or len(route) == 1 else None)
            specs.append(paddle.static.InputSpec(item.shape, item.dtype, name, item.stop_gradient))
        elif isinstance(item, paddle.Tensor):
            name = place if _AUTOMATIC_NAME.fullmatch(item.name or "eager_tmp_0") else item.name
            specs.append(paddle.static.InputSpec(item.shape, item.dtype, name))
            if item._is_initialized():
                examples[name] = item.numpy()
        elif isinstance(item, np.ndarray):
            if item.dtype.kind not in "biufc":
                raise OptionError(f"The example for {place} holds {item.dtype}, not numbers.")
            specs.append(paddle.static.InputSpec(item.shape, item.dtype.name, place))
            examples[place] = item
        else:
            return item
        return specs[-1]

    result = [mapped(item, converted, (name,)) for name, item in arguments]
    _reshape(specs, options)
    return result, examples


def _by_parameter(plain: Any, given: Any, function: Any) -> list[tuple[str, Any]]:
    """In positional order. `given` is a list or tuple, a dict by name, or the only argument."""
    signature = inspect.signature(plain)
    if inspect.isfunction(plain) and getattr(function, "class_instance", None) is not None:
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    names = [x.name for x in signature.parameters.values() if x.kind != x.VAR_KEYWORD]
    if isinstance(given, Mapping) and given and set(given) <= set(names):
        last = max(map(names.index, given))
        defaults = {name: signature.parameters[name].default for name in names[: last + 1]}
        if missing := [
            n for n, x in (defaults | dict(given)).items() if x is inspect.Signature.empty
        ]:
            raise OptionError(f"input_spec lacks the argument {missing[0]}.")
        return list((defaults | dict(given)).items())
    listed = list(given) if isinstance(given, list | tuple) else [given]
    fixed = [x.name for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]
    rest = names[len(fixed)] if names[len(fixed) :] else "input"
    return list(zip([*fixed, *(f"{rest}_{i}" for i in range(len(listed)))], listed, strict=False))


def _reshape(specs: Sequence[Any], options: Options) -> None:
    """Options that do not fit the inputs are reported later, as they are for a saved model."""
    renamed = options.input_names or {}
    if not isinstance(renamed, Mapping):
        renamed = dict(zip((spec.name for spec in specs), renamed, strict=False))
    new_names, shapes = set(renamed.values()), options.input_shapes or {}
    for spec in specs:
        names = (renamed.get(spec.name), None if spec.name in new_names else spec.name)
        wanted = next((shapes[name] for name in names if name and name in shapes), ())
        if len(wanted) == len(spec.shape):
            spec.shape = tuple(map(_traced_size, spec.shape, wanted))


def _traced_size(given: int, wanted: int | str | None) -> int:
    if wanted is None or given == -1:
        return given
    return wanted if isinstance(wanted, int) and wanted else -1


def leaves(item: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    if isinstance(item, dict | list | tuple):
        for step, inner in item.items() if isinstance(item, dict) else enumerate(item):
            yield from leaves(inner, (*route, step))
    else:
        yield route, item


def mapped(item: Any, function: Callable[[Route, Any], Any], route: Route = ()) -> Any:
    """The same containers with other leaves, which are visited in the containers' own order."""
    if isinstance(item, dict):
        return type(item)((key, mapped(x, function, (*route, key))) for key, x in item.items())
    if isinstance(item, list | tuple):
        inner = [mapped(x, function, (*route, i)) for i, x in enumerate(item)]
        return getattr(item, "_make", type(item))(inner)
    return function(route, item)
