"""Put what blocks an export into words."""

from __future__ import annotations

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from p2o_ext.builder.sizes import fixed
from p2o_ext.diagnose.lowest_opset import uncalibrated
from p2o_ext.diagnose.suggest_cut import suggest_cut
from p2o_ext.diagnose.suggest_sizes import is_about_sizes, plausible_shapes, suggest_sizes
from p2o_ext.errors import printable, quoted
from p2o_ext.lower.conversion import Conversion
from p2o_ext.options import Options, Shapes
from p2o_ext.pipeline import convert
from p2o_ext.results import Blocker
from p2o_ext.source import ModelSource

_MOST_PLACES_SHOWN = 5


def describe_blockers(blockers: Sequence[Blocker]) -> list[str]:
    """A line for each kind of blocker."""
    places: dict[tuple[str, str, int | None], list[str]] = defaultdict(list)
    for blocker in blockers:
        places[blocker.op, blocker.reason, blocker.lowest_opset].append(blocker.place)
    lines = []
    for (op, reason, lowest), where in places.items():
        shown = ", ".join(where[:_MOST_PLACES_SHOWN])
        if len(where) > _MOST_PLACES_SHOWN:
            shown += f" and {len(where) - _MOST_PLACES_SHOWN} more places"
        ending = "" if reason.endswith((".", "?")) else "."
        remedy = f"The lowest opset that would do is {lowest}." if lowest else "No opset would do."
        if is_about_sizes(Blocker(op, shown, reason, lowest)):
            remedy = ""
        lines.append(printable(f"- {op:.80} at {shown}: {reason:.800}{ending} {remedy}".rstrip()))
    return lines


def refusal(source: ModelSource, options: Options, conversion: Conversion) -> str:
    """The cause and the remedy, and then each blocker."""
    blockers = conversion.blockers
    misfit = next(filter(is_about_sizes, blockers), None)
    if misfit and options.input_shapes:
        cause = f"with these input_shapes: in {misfit.op} at {misfit.place}, {misfit.reason}"
        tried = " or ".join(shlex.join(shape_words(x)) for x in suggest_sizes(source, options))
        remedy = f"These nearby sizes work: {tried}." if tried else "Give other sizes."
        return f"{source.name} cannot be exported {cause}.\n{remedy}"
    ops = list(dict.fromkeys(blocker.op for blocker in blockers))
    kinds = ", ".join(f"{op:.80}" for op in ops[:_MOST_PLACES_SHOWN])
    kinds += " ..." * (len(ops) > _MOST_PLACES_SHOWN)
    count = f"{len(blockers)} op{'s' * (len(blockers) > 1)}"
    where = f"at opset {options.opset}" + (f" for {options.target}" if options.target else "")
    cause = f"{source.name} cannot be exported {where}, because of {count}: {kinds}."
    return "\n".join([cause, *_remedies(source, options, conversion), *describe_blockers(blockers)])


def shape_words(shapes: Shapes) -> list[str]:
    """As --input-shapes takes them."""
    sizes = {name: ("-1" if n is None else str(n) for n in shape) for name, shape in shapes.items()}
    return [f"{name}={','.join(shape)}" for name, shape in sizes.items()]


def _remedies(source: ModelSource, options: Options, conversion: Conversion) -> Iterator[str]:
    blockers = conversion.blockers
    open_inputs = [x.name for x in conversion.inputs if fixed(x.shape) is None]
    needed = [blocker.lowest_opset for blocker in blockers if blocker.lowest_opset]
    if len(needed) == len(blockers):
        is_too_low = min(needed) > options.opset
        yield f"Export it at {f'opset {max(needed)} or higher' if is_too_low else 'a lower opset'}."
    elif open_inputs and (options.target or options.static_shapes):
        names = ", ".join(map(quoted, open_inputs[:_MOST_PLACES_SHOWN]))
        shapes = plausible_shapes(source, conversion.inputs)
        if not convert(source, replace(uncalibrated(options), input_shapes=shapes)).blockers:
            example = shlex.join(shape_words(shapes))
            yield f"Fix its sizes with input_shapes, as in --input-shapes {example}."
            return
        yield f"It may help to fix the sizes of {names} with input_shapes (--input-shapes)."
    if cut := suggest_cut(source, options, blockers):
        yield (
            f"What comes before converts: pass cut_before={json.dumps(cut, ensure_ascii=False)} "
            "(--cut-before), and compute the rest in your own code."
        )
