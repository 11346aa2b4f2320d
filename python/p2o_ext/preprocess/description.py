"""A model's whole pre-processing: found by the option, and written to or read from metadata."""

from __future__ import annotations

import difflib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from p2o_ext.errors import ExportError, OptionError, quoted
from p2o_ext.options import Preprocess
from p2o_ext.preprocess import steps, toolkits
from p2o_ext.preprocess.settings import Settings
from p2o_ext.read.config import NAMES, SEGMENTATION, Config, own_config_file, read_config

METADATA_KEY = "p2o_ext.preprocess"
MOST_STEPS = 64

_GIVE_STEPS = (
    "give a configuration's path or a list of steps in preprocess= (--preprocess FILE.yml)"
)


@dataclass(frozen=True)
class Preprocessing:
    #: They start from RGB.
    steps: tuple[steps.Step, ...]
    #: Of the network's input: "NCHW" or "NHWC".
    layout: str
    #: Whether the file does the steps itself.
    built_in: bool

    def to_json(self) -> str:
        swaps = sum(isinstance(step, steps.SwapChannels) for step in self.steps)
        facts: dict[str, Any] = {
            "built_in": self.built_in,
            "channel_order": "BGR" if swaps % 2 else "RGB",
            "layout": self.layout,
        }
        normalizations = [step for step in self.steps if isinstance(step, steps.Normalize)]
        if len(normalizations) == 1:
            facts |= asdict(normalizations[0])
        facts["steps"] = [{type(step).__name__: asdict(step)} for step in self.steps]
        return json.dumps(facts)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Preprocessing | None:
        if METADATA_KEY not in metadata:
            return None
        kinds = {kind.__name__: kind for kind in steps.Step.__subclasses__()}
        try:
            facts = json.loads(metadata[METADATA_KEY])
            listed = (kinds[name](**x) for step in facts["steps"] for name, x in step.items())
            return cls(tuple(listed), facts["layout"], facts["built_in"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ExportError(
                f"The file's metadata {METADATA_KEY} is damaged, or is from a later p2o_ext. "
                "Export the model again."
            ) from None


def find_config(program: Path, wanted: Preprocess) -> Config | None:
    """The one that the option gives, or else the model's own."""
    if isinstance(wanted, Path):
        inside = (wanted / name for name in NAMES if (wanted / name).is_file())
        return read_config(next(inside, wanted))
    if isinstance(wanted, bool):
        file = own_config_file(program)
        return read_config(file) if file else None
    if not isinstance(wanted, list | tuple):
        raise OptionError(
            "preprocess must be True, a configuration's path, or a list of steps such as "
            f'[{{"ResizeImage": {{"resize_short": 256}}}}], not a {type(wanted).__name__}.'
        )
    return Config(None, list(wanted))


def find_preprocessing(program: Path, wanted: Preprocess) -> Preprocessing:
    if not (config := find_config(program, wanted)):
        raise OptionError(
            f"The steps that prepare a picture are not known, as the model has no {NAMES[0]}, "
            f"{NAMES[1]} or {NAMES[2]} of its own. Put it in a folder with only that model, or "
            f"{_GIVE_STEPS}."
        )
    return read_preprocessing(config, built_in=wanted is not False)


def read_preprocessing(config: Config, built_in: bool) -> Preprocessing:
    if config.model_name in toolkits.UNLISTED:
        return Preprocessing(tuple(toolkits.UNLISTED[config.model_name]), "NCHW", built_in)
    if not (isinstance(config.steps, list) and 0 < len(config.steps) <= MOST_STEPS):
        raise OptionError(
            f"{config.file or 'preprocess'} has no list of 1 to {MOST_STEPS} pre-processing steps. "
            f"To take pictures, {_GIVE_STEPS}."
        )
    is_chw = config.section == SEGMENTATION
    found: list[steps.Step] = [steps.ToFloat()] if is_chw and not config.is_for_paddlex else []
    for settings in (Settings(entry, config) for entry in config.steps):
        if not toolkits.is_for_labels(settings.name):
            found += _read_step(settings)
            is_chw |= settings.name in toolkits.TO_CHW
    return Preprocessing(tuple(found), "NCHW" if is_chw else "NHWC", built_in)


def _read_step(settings: Settings) -> list[steps.Step]:
    if settings.name not in toolkits.READERS:
        near = difflib.get_close_matches(settings.name, toolkits.READERS, n=1, cutoff=0.8)
        hint = f"Did you mean {near[0]}? Otherwise, prepare" if near else "Prepare"
        raise OptionError(
            f"{settings.source} has the step {quoted(settings.name)}, which p2o_ext does not know. "
            f"{hint} the pictures yourself: leave out preprocess, and give samples as arrays."
        )
    found = toolkits.READERS[settings.name](settings)
    settings.finish()
    return found
