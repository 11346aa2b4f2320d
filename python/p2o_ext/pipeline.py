"""The whole export, top to bottom: from a model that has been read to a file in place."""

from __future__ import annotations

import logging

from p2o_ext.errors import ExportError, printable
from p2o_ext.finish.clamp_inf import clamp_infinities
from p2o_ext.finish.config_copy import configs_to_copy, copy_configs
from p2o_ext.finish.fp16 import convert_to_fp16
from p2o_ext.finish.int8 import arrange_int8
from p2o_ext.finish.metadata import record_provenance, record_texts
from p2o_ext.finish.serialize import Serialized
from p2o_ext.finish.write import check_destination, default_destination, write
from p2o_ext.lower.blockers import refusal
from p2o_ext.lower.helpful_cut import helpful_cut
from p2o_ext.lower.lowest_opset import convert_as_asked, lowest_opset
from p2o_ext.lower.reach import Reach, reach
from p2o_ext.options import AtLeast, Delivery, Options
from p2o_ext.read.given import GivenModel
from p2o_ext.results import Export, Inspection
from p2o_ext.verification import approve
from p2o_ext.verification.generate import example_shapes

_log = logging.getLogger("p2o_ext")


def export(given: GivenModel, options: Options, delivery: Delivery) -> Export:
    path = delivery.save_file or default_destination(given.saved.path)
    check_destination(path, given.saved.files)
    configs = configs_to_copy(given.saved.path, path) if delivery.copy_config else []

    given, options = _prepared(given, options)
    options, made = convert_as_asked(given, options)
    if made.blockers:
        cut = helpful_cut(given, options, made.blockers)
        raise ExportError(refusal(given.name, options, made, cut)) from made.cause

    arrange_int8(made.model, options)
    if options.clamp_inf is not None:
        clamp_infinities(made.model, options.clamp_inf)
    if options.fp16:
        convert_to_fp16(made.model)
    record_provenance(made.model, options)
    warnings = [*made.warnings, *record_texts(made.model, given.saved.path, delivery.metadata)]
    serialized = Serialized(made.model)
    serialized.check()

    write(serialized, path, lambda file: warnings.extend(approve(given, file, delivery.verify)))
    copy_configs(configs, path.parent)
    shown = tuple(map(printable, warnings))
    for warning in shown:
        _log.warning("%s", warning)
    return Export(path, options.opset, made.inputs, made.outputs, made.ops, shown)


def inspect(given: GivenModel, options: Options) -> Inspection:
    given, options = _prepared(given, options)
    chosen, made = convert_as_asked(given, options)
    is_lowest = isinstance(options.opset, AtLeast) and not made.blockers
    lowest = chosen.opset if is_lowest else lowest_opset(given, options)
    return Inspection(made.inputs, made.outputs, made.ops, made.blockers, lowest)


def survey_targets(given: GivenModel, options: Options, found: Inspection) -> list[Reach]:
    given, options = _prepared(given, options)
    return list(reach(given, options, example_shapes(given, found.inputs)))


def _prepared(given: GivenModel, options: Options) -> tuple[GivenModel, Options]:
    return given.cut_before(list(options.cut_before)), given.with_own_names(options)
