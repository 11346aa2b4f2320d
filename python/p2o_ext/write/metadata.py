"""Record in the model what made it. No path or time goes in, so equal inputs give equal bytes."""

from __future__ import annotations

import functools
import json
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import onnx_ir as ir

from p2o_ext.errors import OptionError
from p2o_ext.options import Options
from p2o_ext.preprocess.description import METADATA_KEY, find_config, read_preprocessing
from p2o_ext.read.config import Config, DamagedConfig


@functools.cache
def installed_version(*distributions: str) -> str:
    """Of the first of them that is installed."""
    for name in distributions:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return "unknown"


def record_provenance(model: ir.Model, options: Options) -> None:
    model.producer_name, model.producer_version = "p2o_ext", installed_version("p2o-ext")
    model.metadata_props.update(
        {
            "p2o_ext.version": installed_version("p2o-ext"),
            "p2o_ext.paddle_version": installed_version("paddlepaddle", "paddlepaddle-gpu"),
            "p2o_ext.paddle2onnx_version": installed_version("paddle2onnx"),
            "p2o_ext.onnx_version": installed_version("onnx"),
            "p2o_ext.options": json.dumps(options.recorded(), sort_keys=True),
        }
    )


def record_texts(model: ir.Model, program: Path, options: Options) -> list[str]:
    """The user's, and what the configuration tells a caller. Returns warnings."""
    given, warnings = options.metadata or {}, []
    found: dict[str, str] = {}
    # A list of steps, or a file of only steps, leaves the labels to the model's own file.
    for wanted in (False, options.preprocess) if options.preprocess is not False else (False,):
        try:
            if config := find_config(program, wanted):
                found |= _facts(config, built_in=wanted is not False)
                if "character" not in given and (characters := config.characters()):
                    found["character"] = characters  # Where RapidOCR reads them.
        except DamagedConfig as error:
            warnings = [] if "character" in given else [_no_characters(error)]
    model.metadata_props.update({**found, **given})
    return warnings


def _facts(config: Config, built_in: bool) -> dict[str, str]:
    facts = {}
    with suppress(OptionError):  # Unknown steps stop only an export that needs them.
        facts[METADATA_KEY] = read_preprocessing(config, built_in).to_json()
    if labels := config.labels():
        facts["p2o_ext.labels"] = json.dumps(labels, ensure_ascii=False)
    if thresholds := config.thresholds():
        facts["p2o_ext.thresholds"] = json.dumps(thresholds, ensure_ascii=False)
    return facts


def _no_characters(error: DamagedConfig) -> str:
    return (
        f"No characters were taken from {error.file}: {error.reason}. If the model recognises "
        'text, give them in metadata={"character": ...} (--metadata).'
    )
