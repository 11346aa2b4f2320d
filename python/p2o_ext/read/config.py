"""The inference.yml, infer_cfg.yml or deploy.yaml in which a toolkit describes a model's use."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from p2o_ext.errors import OptionError
from p2o_ext.options import is_text
from p2o_ext.read import locate

NAMES = ("inference.yml", "infer_cfg.yml", "deploy.yaml")
LARGEST_FILE = 2**22

#: The sections that may hold the steps. Each toolkit has its own.
TRANSFORM_OPS = "PreProcess.transform_ops"
DETECTION, SEGMENTATION = "Preprocess", "Deploy.transforms"
#: In these lists, 0, ~ and no are text.
_LISTS_OF_TEXT = ("character_dict", "label_list")
_SIZE_KEYS = ("image_shape", "target_size", "size", "resize_long", "resize_short", "limit_side_len")


class DamagedConfig(OptionError):
    def __init__(self, file: Path, reason: object) -> None:
        self.file, self.reason = file, " ".join(str(reason).split())[:200]
        super().__init__(
            f"The configuration {file} cannot be read: {self.reason}. Get it again from the "
            "model's source, or give the steps in preprocess= (--preprocess FILE.yml)."
        )


@dataclass(frozen=True)
class Config:
    #: None for a list of steps that the caller gave.
    file: Path | None
    #: Shared between readers, so not to be changed.
    document: Any

    def get(self, path: str) -> Any:
        """None if any key on the dotted path is missing."""
        found = self.document
        for key in path.split("."):
            found = found.get(key) if isinstance(found, Mapping) else None
        return found

    @property
    def section(self) -> str | None:
        sections = (TRANSFORM_OPS, DETECTION, SEGMENTATION)
        return next((name for name in sections if self.get(name) is not None), None)

    @property
    def steps(self) -> Any:
        if isinstance(self.document, list):
            return self.document
        return self.get(self.section) if self.section else None

    @property
    def model_name(self) -> str | None:
        name = self.get("Global.model_name")
        return name if isinstance(name, str) else None

    @property
    def is_for_paddlex(self) -> bool:
        """PaddleX has other defaults for steps of the same name, and rounds otherwise."""
        name = self.file.name if self.file else NAMES[0]
        if name in NAMES:
            return name == NAMES[0]
        return bool(self.model_name) or self.section not in (DETECTION, SEGMENTATION)

    def characters(self) -> str | None:
        """A text recogniser's, one a line."""
        found = self.get("PostProcess.character_dict")
        if not (self.file and isinstance(found, list)):
            return None
        if not _are_texts(found):
            raise DamagedConfig(self.file, "its character_dict is not a list of characters")
        # Readers split the text with str.splitlines, and an extra line shifts every later label.
        if "\n".join(found).splitlines() != found:
            reason = "its character_dict cannot be written one character a line"
            raise DamagedConfig(self.file, reason)
        return "\n".join(found) or None

    def labels(self) -> list[str] | None:
        lists = (part.get("label_list") for part in self._parts_on_results())
        return next((found for found in lists if _are_texts(found)), None)

    def thresholds(self) -> dict[str, float]:
        """The numbers by which the toolkit turns the outputs into results."""
        return {
            key: value
            for part in self._parts_on_results()
            for key, value in part.items()
            if is_text(key) and (part is not self.document or "threshold" in key)
            if type(value) is int or (type(value) is float and math.isfinite(value))
        }

    def _parts_on_results(self) -> Iterator[Mapping[str, Any]]:
        post = self.get("PostProcess")
        inner = post.values() if isinstance(post, Mapping) else ()
        parts = (self.document, self.get("NMS"), post, *inner)
        return (part for part in parts if isinstance(part, Mapping))


def _are_texts(found: Any) -> bool:
    is_list = isinstance(found, list) and all(map(is_text, found))
    return is_list and sum(map(len, found)) <= LARGEST_FILE


def config_files(program: Path) -> list[Path]:
    return [file for name in NAMES if (file := program.with_name(name)).is_file()]


def own_config_file(program: Path) -> Path | None:
    """In a folder of several models, a file is that of the model with the same stem."""
    files = config_files(program)
    if files and len(locate.models_in(program.parent)) > 1:
        files = [file for file in files if file.stem == locate.stem(program)]
    return next(iter(files), None)


def read_config(file: Path) -> Config:
    try:
        with file.open("rb") as stream:
            contents = stream.read(LARGEST_FILE + 1)
        if len(contents) > LARGEST_FILE:
            raise ValueError(f"it has more than {LARGEST_FILE:,} bytes")
        return Config(file, _parsed(contents))
    except OSError as error:
        raise DamagedConfig(file, error.strerror or error) from None
    except ValueError as error:
        raise DamagedConfig(file, error) from None


@functools.lru_cache(maxsize=2)
def _parsed(contents: bytes) -> Any:
    import yaml  # A model without a configuration need not wait for it.

    class Loader(yaml.SafeLoader):  # type: ignore[misc]
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
                if key.value in _LISTS_OF_TEXT and isinstance(value, yaml.SequenceNode):
                    for item in value.value:
                        if isinstance(item, yaml.ScalarNode):
                            item.tag = self.DEFAULT_SCALAR_TAG
            return super().construct_mapping(node, deep)

    # The toolkits' yaml.dump writes this for a default such as (0.5, 0.5, 0.5).
    Loader.add_constructor("tag:yaml.org,2002:python/tuple", Loader.construct_yaml_seq)
    try:
        return yaml.load(contents, Loader)
    except (yaml.YAMLError, RecursionError, LookupError, AttributeError) as error:
        raise ValueError(error) from None  # A tag on the wrong text raises the last two.


def configured_image_size(folder: Path) -> tuple[int, int] | None:
    """(height, width). The file is only a hint, so one that cannot be read is passed over."""
    for name in NAMES:
        try:
            steps = read_config(folder / name).steps
        except DamagedConfig:
            continue
        if isinstance(steps, list) and (size := _size_after(steps)):
            return size
    return None


def _size_after(steps: list[Any]) -> tuple[int, int] | None:
    size = None
    parts = (x for step in steps if isinstance(step, dict) for x in (step, *step.values()))
    for settings in (part for part in parts if isinstance(part, dict)):
        named = [settings.get("input_h"), settings.get("input_w")], *map(settings.get, _SIZE_KEYS)
        size = next(filter(None, map(_as_size, named)), size)
        stride = settings.get("stride", 0)
        if size and _is_size(stride):
            size = size[0] + -size[0] % stride, size[1] + -size[1] % stride
    return size


def _as_size(entry: Any) -> tuple[int, int] | None:
    sides = entry[-2:] if isinstance(entry, list) else [entry, entry]
    return (sides[0], sides[1]) if len(sides) == 2 and all(map(_is_size, sides)) else None


def _is_size(number: Any) -> bool:
    return type(number) is int and number > 0
