"""Put what blocks an export into words."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence

from p2o_ext.diagnose.suggest_cut import suggest_cut
from p2o_ext.errors import printable, quoted
from p2o_ext.lower.conversion import Conversion
from p2o_ext.options import Options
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
        lines.append(printable(f"- {op:.80} at {shown}: {reason:.800}{ending} {remedy}"))
    return lines


def refusal(source: ModelSource, options: Options, conversion: Conversion) -> str:
    model, blockers = source.name, conversion.blockers
    cut = suggest_cut(source, options, blockers)
    open_inputs = [
        end.name for end in conversion.inputs if not all(isinstance(n, int) for n in end.shape)
    ]
    count = f"{len(blockers)} op{'s' * (len(blockers) > 1)}"
    lines = [f"{model} cannot be exported at opset {options.opset}, because of {count}:"]
    lines += describe_blockers(blockers)
    needed = [blocker.lowest_opset for blocker in blockers if blocker.lowest_opset]
    if len(needed) == len(blockers):
        is_too_low = min(needed) > options.opset
        advice = f"opset {max(needed)} or higher" if is_too_low else "a lower opset"
        lines.append(f"Export it at {advice}.")
    elif open_inputs and (options.target or options.static_shapes):
        names = ", ".join(map(quoted, open_inputs[:_MOST_PLACES_SHOWN]))
        lines.append(f"It may help to fix the sizes of {names} with input_shapes (--input-shapes).")
    elif options.input_shapes and not cut:
        lines.append(
            "If sizes do not fit together, check that the model accepts these input_shapes."
        )
    if cut:
        listed = json.dumps(list(cut), ensure_ascii=False)
        lines.append(
            f"What comes before converts: pass cut_before={listed} (--cut-before), and "
            "compute the rest in your own code."
        )
    return "\n".join(lines)
