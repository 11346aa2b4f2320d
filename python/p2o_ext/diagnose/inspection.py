"""What an export would do, for `inspect`."""

from __future__ import annotations

from p2o_ext.diagnose.compatibility import Compatibility, compatibility
from p2o_ext.diagnose.lowest_opset import convert_as_asked, lowest_opset
from p2o_ext.diagnose.suggest_sizes import plausible_shapes
from p2o_ext.options import AtLeast, Options
from p2o_ext.results import Inspection
from p2o_ext.source import ModelSource


def inspect_source(source: ModelSource, options: Options) -> Inspection:
    source, options = source.prepared(options)
    chosen, tried = convert_as_asked(source, options)
    is_lowest = isinstance(options.opset, AtLeast) and not tried.blockers
    lowest = chosen.opset if is_lowest else lowest_opset(source, options)
    return Inspection(tried.inputs, tried.outputs, tried.ops, tried.blockers, lowest)


def survey_targets(source: ModelSource, options: Options, found: Inspection) -> list[Compatibility]:
    source, options = source.prepared(options)
    return list(compatibility(source, options, plausible_shapes(source, found.inputs)))
