"""Turn the user's samples into feeds of one ONNX model, and those into Paddle's."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.errors import OptionError, quoted
from p2o_ext.options import Options
from p2o_ext.preprocess.description import METADATA_KEY, Preprocessing, find_preprocessing
from p2o_ext.preprocess.graph import IMAGE, PictureInputs
from p2o_ext.progress import progress
from p2o_ext.read.model import SavedModel
from p2o_ext.results import TensorInfo
from p2o_ext.runtimes.onnxruntime import open_session
from p2o_ext.samples import NamedFeed, Picture, Samples
from p2o_ext.samples.arrays import fit_feed, has_shape


class Feeder:
    """Knows what an ONNX file takes, and what the Paddle program takes in its place."""

    def __init__(
        self,
        model: SavedModel,
        inputs: Sequence[TensorInfo],
        metadata: Mapping[str, str],
        dropped: Collection[str] = (),
    ) -> None:
        """`metadata` is the file's. A feed may also hold the inputs that a cut has `dropped`."""
        self._model, self._inputs, self._dropped = model, inputs, dropped
        self._recorded = Preprocessing.from_metadata(metadata)
        #: Whether the file takes pictures, and so has other inputs than the program.
        self.takes_pictures = bool(self._recorded and self._recorded.built_in)
        #: The names that the file's inputs have without `input_names`.
        self.saved_names = model.program.input_names
        if self.takes_pictures:
            self.saved_names = list(self._pictures.file_inputs(model.program))

    @functools.cached_property
    def _pictures(self) -> PictureInputs:
        preprocessing = self._recorded or find_preprocessing(self._model.path, False)
        return PictureInputs.of(self._model.program, preprocessing)

    @functools.cached_property
    def _run_steps(self) -> Callable[[dict[str, Array]], list[Array]]:
        with tempfile.TemporaryDirectory(prefix="p2o_ext-") as folder:
            ir.save(self._pictures.as_model(), file := Path(folder, "steps.onnx"))
            # It would keep a memory pattern for each size of picture.
            session = open_session(file, ["CPUExecutionProvider"], enable_mem_pattern=False)
        return functools.partial(session.run, None)

    def feeds(self, samples: Samples) -> Feeds:
        return Feeds(self, samples, range(len(samples)))

    def feed(self, samples: Samples, index: int) -> NamedFeed:
        name, sample = samples.name(index), samples.read(index)
        if isinstance(sample, Picture):
            return NamedFeed(name, self._picture_feed(sample.pixels, name))
        try:
            return NamedFeed(name, fit_feed(sample, self._inputs, self.saved_names, self._dropped))
        except OptionError as error:
            if len(samples) == 1:
                raise
            raise OptionError(f"{error} This is in {name}.") from None

    def for_paddle(self, arrays: Iterable[Array]) -> list[Array]:
        """From the file's inputs, in their order, to the program's, in theirs."""
        if not self.takes_pictures:
            return list(arrays)
        given = dict(zip(self.saved_names, arrays, strict=True))
        given |= self._prepared(given[IMAGE], "the picture")
        return [given[name] for name in self._model.program.input_names]

    def _picture_feed(self, pixels: Array, name: str) -> dict[str, Array]:
        entries = dict(zip(self.saved_names, self._inputs, strict=True))
        supplied = [IMAGE] if self.takes_pictures else self._pictures.types
        if others := [quoted(x.name) for saved, x in entries.items() if saved not in supplied]:
            raise OptionError(
                f"A picture such as {name} gives nothing for the model's {', '.join(others)}. Give "
                "each sample as a dict of arrays or an .npz file."
            )
        # A file for batches of one size gets the picture that many times.
        count = entries[IMAGE if self.takes_pictures else self._pictures.pixels].shape[0]
        image = np.repeat(pixels[None], count if isinstance(count, int) else 1, axis=0)
        arrays = {IMAGE: image} if self.takes_pictures else self._prepared(image, name)
        for saved, entry in entries.items():
            if not has_shape(arrays[saved], entry):
                raise OptionError(
                    f"{name} gives {quoted(entry.name)} the shape {list(arrays[saved].shape)}, and "
                    f"the model takes {list(entry.shape)}. Give pictures of a size that fits, or "
                    "free these sizes with input_shapes."
                )
        return {entry.name: arrays[saved] for saved, entry in entries.items()}

    def _prepared(self, image: Array, name: str) -> dict[str, Array]:
        run = self._run_steps
        try:
            return dict(zip(self._pictures.types, run({IMAGE: image}), strict=True))
        except Exception as error:  # onnxruntime's exceptions share no other base.
            raise OptionError(
                f"The pre-processing cannot take {name}, of {image.shape[2]}x{image.shape[1]} "
                "pixels. It may be smaller than a crop, or larger than a padded size: give "
                f"another, or resize it in an earlier step. onnxruntime says: {error!s:.300}"
            ) from None


@dataclass(frozen=True)
class Feeds(Sequence[NamedFeed]):
    """Each feed is made anew when it is asked for. A slice costs nothing."""

    feeder: Feeder
    samples: Samples
    indices: Sequence[int]

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> NamedFeed: ...
    @overload
    def __getitem__(self, index: slice) -> Feeds: ...
    def __getitem__(self, index: int | slice) -> NamedFeed | Feeds:
        if isinstance(index, slice):
            return replace(self, indices=self.indices[index])
        return self.feeder.feed(self.samples, self.indices[index])

    def __iter__(self) -> Iterator[NamedFeed]:
        return (self.feeder.feed(self.samples, index) for index in self.indices)

    def take(self, positions: Iterable[int]) -> Feeds:
        return replace(self, indices=[self.indices[position] for position in positions])

    def with_progress(self, step: str) -> Iterator[NamedFeed]:
        with progress(step, len(self), "sample") as advance:
            for feed in self:
                yield feed
                advance(1)


def model_feeds(
    samples: Samples,
    model: SavedModel,
    options: Options,
    inputs: Sequence[TensorInfo],
    dropped: Collection[str] = (),
) -> Feeds:
    """For the model that is being exported with `options`."""
    metadata = {}
    if options.preprocess is not False:
        metadata[METADATA_KEY] = find_preprocessing(model.path, options.preprocess).to_json()
    return Feeder(model, inputs, metadata, dropped).feeds(samples)
