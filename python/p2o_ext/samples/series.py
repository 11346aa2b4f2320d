"""The user's samples, as a series that can be read many times and holds none of them in memory."""

from __future__ import annotations

import os
import pickle
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from p2o_ext.errors import OptionError, quoted
from p2o_ext.options import Feed, as_path
from p2o_ext.progress import progress
from p2o_ext.samples.arrays import as_numbers, load_arrays
from p2o_ext.samples.pictures import SUFFIXES, read_picture

#: Taken from one iterable, which may have no end.
MOST_STREAMED = 100_000

_EXPECTED = "a picture, an .npz file, a folder, or a feed like {input name: array}"


class Picture(NamedTuple):
    #: RGB, as [height, width, 3].
    pixels: NDArray[np.uint8]


@dataclass(frozen=True, slots=True)
class _Stored:
    """A feed that an iterable gave, in a file of our own. An .npz cannot hold every name."""

    file: Path
    offset: int

    def load(self) -> dict[str, NDArray[Any]]:
        with self.file.open("rb") as stream:
            stream.seek(self.offset)
            return dict(pickle.load(stream))


_Entry = Path | _Stored | Mapping[str, ArrayLike]


class Samples:
    """Each sample is read when it is asked for, and the order never changes."""

    def __init__(self, entries: Sequence[_Entry]) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Picture | Mapping[str, ArrayLike]]:
        return map(self.read, range(len(self)))

    def name(self, index: int) -> str:
        entry = self._entries[index]
        return str(entry) if isinstance(entry, Path) else f"sample {index}"

    def read(self, index: int) -> Picture | Mapping[str, ArrayLike]:
        entry = self._entries[index]
        if isinstance(entry, _Stored):
            return entry.load()
        if not isinstance(entry, Path):
            return entry
        suffix = entry.suffix.lower()
        if suffix == ".npz" or (suffix not in SUFFIXES and zipfile.is_zipfile(entry)):
            return load_arrays(entry)
        return Picture(read_picture(entry))


def open_samples(given: Feed | Samples, scratch: Path) -> Samples:
    """Samples that are open already come back as they are.

    The feeds of an iterable that is no list are copied to `scratch`: it may give them only once,
    in another order each time, or in an array that it uses again.
    """
    if isinstance(given, Samples):
        return given
    if isinstance(given, Mapping | str | os.PathLike):
        entries = _entries(given)
    elif isinstance(given, list | tuple):
        entries = [entry for item in given for entry in _entries(item)]
    elif isinstance(given, Iterable):
        entries = _streamed(sorted(given, key=str) if isinstance(given, set) else given, scratch)
    else:
        entries = _entries(given)
    if not entries:
        raise OptionError(
            "No samples were given: the list is empty, or the generator has been used up. Give "
            f"{_EXPECTED}."
        )
    return Samples(entries)


def _entries(item: object) -> list[_Entry]:
    if isinstance(item, Mapping):
        return [item]
    if not isinstance(item, str | os.PathLike):
        raise OptionError(f"A sample must be {_EXPECTED}, not of type {type(item).__name__}.")
    path = as_path(item, "A sample")
    try:
        if not path.is_dir():
            path.stat()
            return [path]
        files = sorted(filter(_is_sample, path.iterdir()))
    except OSError as error:
        raise OptionError(f"The feed {path} cannot be read: {error.strerror or error}.") from None
    if not files:
        raise OptionError(
            f"The folder {path} holds no picture and no .npz file. Folders inside it are not "
            "searched: give those in a list."
        )
    return list(files)


def _is_sample(file: Path) -> bool:
    """macOS leaves a hidden "._photo.jpg" beside each photo."""
    is_named_so = file.suffix.lower() in SUFFIXES or file.suffix.lower() == ".npz"
    is_broken_link = not file.exists()  # Reading it names it.
    return is_named_so and not file.name.startswith(".") and (file.is_file() or is_broken_link)


def _streamed(items: Iterable[object], scratch: Path) -> list[_Entry]:
    entries: list[_Entry] = []
    with (
        tempfile.NamedTemporaryFile(dir=scratch, prefix="samples-", delete=False) as stream,
        progress("Reading samples", 0, "sample") as advance,
    ):
        file = Path(stream.name)
        for count, item in enumerate(items):
            if count == MOST_STREAMED:
                raise OptionError(
                    f"The iterable gives more than {MOST_STREAMED:,} samples, which is the limit. "
                    "Take fewer with itertools.islice."
                )
            if isinstance(item, Mapping):
                feed = {name: _kept(data, name, len(entries)) for name, data in item.items()}
                entries.append(_Stored(file, stream.tell()))
                pickle.dump(feed, stream, pickle.HIGHEST_PROTOCOL)
            else:
                entries += _entries(item)
            advance(1)
    return entries


def _kept(data: ArrayLike, name: str, index: int) -> ArrayLike:
    """A list stays one, since it has no dtype that could be wrong."""
    array = as_numbers(data, f"{quoted(name)} of sample {index}")
    return array if hasattr(data, "dtype") else array.tolist()
