"""Turn the user's samples into feeds of one ONNX model, and those into Paddle's."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

from p2o_ext.builder.value import Array
from p2o_ext.errors import OptionError
from p2o_ext.options import Options
from p2o_ext.progress import progress
from p2o_ext.read.model import SavedModel
from p2o_ext.results import TensorInfo
from p2o_ext.samples import NamedFeed, Picture, Samples, open_samples
from p2o_ext.samples.arrays import fit_feed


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
        #: Whether the file takes pictures, and so has other inputs than the program.
        self.takes_pictures = False
        #: The names that the file's inputs have without `input_names`.
        self.saved_names = model.program.input_names

    def feeds(self, samples: Samples) -> Feeds:
        return Feeds(self, samples, range(len(samples)))

    def feed(self, samples: Samples, index: int) -> NamedFeed:
        name, sample = samples.name(index), samples.read(index)
        try:
            if isinstance(sample, Picture):
                raise OptionError("The model has no steps for pictures.")
            return NamedFeed(name, fit_feed(sample, self._inputs, self.saved_names, self._dropped))
        except OptionError as error:
            if len(samples) == 1:
                raise
            raise OptionError(f"{error} This is in {name}.") from None

    def for_paddle(self, arrays: Iterable[Array]) -> list[Array]:
        """From the file's inputs, in their order, to the program's, in theirs."""
        return list(arrays)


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
    samples: Any,
    model: SavedModel,
    options: Options,
    inputs: Sequence[TensorInfo],
    dropped: Collection[str] = (),
) -> Feeds:
    """For the model that is being exported with `options`."""
    return Feeder(model, inputs, {}, dropped).feeds(
        open_samples(samples, Path(tempfile.gettempdir()))
    )
