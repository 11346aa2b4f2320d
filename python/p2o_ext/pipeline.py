"""The whole export, top to bottom: from a model that has been read to a file in place."""

from __future__ import annotations

import logging
from pathlib import Path

from p2o_ext.errors import ExportError, printable
from p2o_ext.finish.clamp_inf import clamp_infinities
from p2o_ext.finish.fp16 import convert_to_fp16
from p2o_ext.finish.int8 import arrange_int8
from p2o_ext.finish.metadata import record_provenance
from p2o_ext.finish.serialize import Serialized
from p2o_ext.finish.write import check_destination, default_destination, write
from p2o_ext.lower.blockers import refusal
from p2o_ext.lower.conversion import convert
from p2o_ext.lower.helpful_cut import helpful_cut
from p2o_ext.lower.lowest_opset import lowest_opset
from p2o_ext.options import Feed, Options
from p2o_ext.read.given import GivenModel
from p2o_ext.results import Export, Inspection
from p2o_ext.verification import approve

_log = logging.getLogger("p2o_ext")


def export(given: GivenModel, options: Options, path: Path | None, verify: bool | Feed) -> Export:
    path = path or default_destination(given.saved.path)
    check_destination(path, given.saved.files)

    options, given = given.with_own_names(options), given.cut_before(list(options.cut_before))
    made = convert(given, options)
    if made.blockers:
        cut = helpful_cut(given, options, made.blockers)
        raise ExportError(refusal(given.name, options, made.blockers, cut)) from made.cause

    arrange_int8(made.model, options)
    if options.clamp_inf is not None:
        clamp_infinities(made.model, options.clamp_inf)
    if options.fp16:
        convert_to_fp16(made.model)
    record_provenance(made.model, options)
    serialized = Serialized(made.model)
    serialized.check()

    warnings = list(made.warnings)
    write(serialized, path, lambda staged: warnings.extend(approve(given, staged, verify)))
    shown = tuple(map(printable, warnings))
    for warning in shown:
        _log.warning("%s", warning)
    return Export(path, options.opset, made.inputs, made.outputs, made.ops, shown)


def inspect(given: GivenModel, options: Options) -> Inspection:
    options, given = given.with_own_names(options), given.cut_before(list(options.cut_before))
    made = convert(given, options)
    lowest = lowest_opset(given, options, made)
    return Inspection(made.inputs, made.outputs, made.ops, made.blockers, lowest)
