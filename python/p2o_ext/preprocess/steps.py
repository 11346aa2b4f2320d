"""What the toolkits' steps come down to, with every default filled in.

Files record these names and fields in their metadata, and `verify` reads them back.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from p2o_ext.preprocess.batch import Batch
from p2o_ext.preprocess.expr import Expr
from p2o_ext.preprocess.filters import warp_taps
from p2o_ext.preprocess.ratio import FLOAT32_BITS, Ratio

LINEAR = "opencv_linear"
BLACK = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Step:
    def apply(self, batch: Batch) -> Batch:
        raise NotImplementedError


@dataclass(frozen=True)
class SwapChannels(Step):
    def apply(self, batch: Batch) -> Batch:
        return batch.swap_channels()


@dataclass(frozen=True)
class ToFloat(Step):
    """From here on, a cubic filter may leave the range from 0 to 255."""

    def apply(self, batch: Batch) -> Batch:
        return replace(batch, is_uint8=False)


@dataclass(frozen=True)
class Normalize(Step):
    scale: float
    mean: Sequence[float]
    std: Sequence[float]

    def apply(self, batch: Batch) -> Batch:
        factors = [self.scale / std for std in self.std]
        shifts = [-mean / std for mean, std in zip(self.mean, self.std, strict=True)]
        pixels = batch.pixels * batch.per_channel(factors)
        if any(shifts):
            pixels += batch.per_channel(shifts)
        return replace(batch, stored=pixels, is_uint8=False)


@dataclass(frozen=True)
class ResizeTo(Step):
    height: int
    width: int
    interpolation: str = LINEAR

    def apply(self, batch: Batch) -> Batch:
        return batch.resize((self.height, self.width), self.interpolation)


def _limiting(batch: Batch, side: str, least: int | None, most: int | None) -> Ratio:
    """What brings the "long" or "short" side within its bounds."""
    old = new = batch.side(side)
    if least and least == most:
        return Ratio.of(old.like(least), old)
    new = new.at_least(least) if least else new
    return Ratio.of(new.at_most(most) if most else new, old)


def _fitting(bounds: Sequence[int], sides: Sequence[Expr]) -> Ratio:
    """The smaller of two bounds' ratios to their sides."""
    by_second = sides[0] * bounds[1] < sides[1] * bounds[0]
    new = by_second.choose(sides[0].like(bounds[1]), bounds[0])
    return Ratio.of(new, by_second.choose(sides[1], sides[0]))


@dataclass(frozen=True)
class ResizeSide(Step):
    side: str
    least: int | None
    most: int | None
    interpolation: str = LINEAR

    def apply(self, batch: Batch) -> Batch:
        ratio = _limiting(batch, self.side, self.least, self.most)
        return batch.resize(ratio.times(batch.size, "nearest"), self.interpolation)


@dataclass(frozen=True)
class ResizeToFit(Step):
    short: int
    long: int
    multiple: int = 1
    interpolation: str = LINEAR

    def apply(self, batch: Batch) -> Batch:
        ratio = _fitting((self.short, self.long), (batch.side("short"), batch.side("long")))
        size = ratio.times(batch.size, "nearest")
        if self.multiple > 1:
            size = size.ceil_div(self.multiple) * self.multiple
        return batch.resize(size, self.interpolation)


@dataclass(frozen=True)
class ScaleToFit(Step):
    """PaddleDetection's ResizeToFit. It samples both axes by one scale, and reports that one."""

    short: int
    long: int
    interpolation: str = LINEAR

    def apply(self, batch: Batch) -> Batch:
        short, long = batch.side("short"), batch.side("long")
        is_too_long = Ratio.of(short.like(self.short), short).times(long, "nearest") > self.long
        new = is_too_long.choose(long.like(self.long), self.short)
        old = is_too_long.choose(long, short)
        size = Ratio.of(new, old).times(batch.size, "nearest")
        return batch.resize(size, self.interpolation, scale=(new, old))


@dataclass(frozen=True)
class ResizeDownToMultiple(Step):
    multiple: int

    def apply(self, batch: Batch) -> Batch:
        return batch.resize((batch.size // self.multiple).at_least(1) * self.multiple)


@dataclass(frozen=True)
class PadTiny(Step):
    """A picture whose sides add up to less than twice `least`."""

    least: int

    def apply(self, batch: Batch) -> Batch:
        least = (batch.height + batch.width < 2 * self.least).as_int() * self.least
        return batch.pad((least, least), BLACK)


@dataclass(frozen=True)
class ResizePage(Step):
    """For a text detector. Each side goes to the nearest multiple, or the even one of two."""

    side: str
    least: int | None
    most: int | None
    longest: int
    multiple: int

    def apply(self, batch: Batch) -> Batch:
        size = _limiting(batch, self.side, self.least, self.most).times(batch.size, "down")
        if self.side == "short" or (self.most or 0) > self.longest:
            long = size[0].at_least(size[1])
            size = Ratio.of(long.at_most(self.longest), long).times(size, "down")
        whole, rest = size // self.multiple, size % self.multiple
        whole += (2 * rest + whole % 2 > self.multiple).as_int()
        return batch.resize(whole.at_least(1) * self.multiple)


@dataclass(frozen=True)
class ResizeLongUpToMultiple(Step):
    long: int
    multiple: int

    def apply(self, batch: Batch) -> Batch:
        size = _limiting(batch, "long", self.long, self.long).times(batch.size, "down")
        return batch.resize(size.ceil_div(self.multiple) * self.multiple)


@dataclass(frozen=True)
class ResizeHeight(Step):
    height: int
    multiple: int

    def apply(self, batch: Batch) -> Batch:
        width = (batch.width * self.height).ceil_div(batch.height * self.multiple) * self.multiple
        return batch.resize((self.height, width))


@dataclass(frozen=True)
class ResizeLine(Step):
    """A line of text keeps its proportions up to `most_width`, and is padded with grey."""

    height: int
    least_width: int
    most_width: int

    def apply(self, batch: Batch) -> Batch:
        ratio, height = Ratio.of(batch.width, batch.height), batch.height.like(self.height)
        padded = height.like(self.most_width)
        if self.least_width < self.most_width:
            padded = ratio.times(height, "down").at_least(self.least_width).at_most(padded)
        # Half a grey level changes what a recogniser reads in about one line of fifty.
        batch = batch.resize_in_fixed_point(height, ratio.times(height, "up").at_most(padded))
        batch = batch.pad((height, padded), [127.5] * 3)
        return batch.checked(self.height, padded.known) if padded.known else batch


@dataclass(frozen=True)
class CropCentre(Step):
    height: int
    width: int

    def apply(self, batch: Batch) -> Batch:
        corner = (batch.size - batch.size.like([self.height, self.width])).at_least(0) // 2
        return batch.crop(corner, self.height, self.width)


@dataclass(frozen=True)
class PadTo(Step):
    height: int
    width: int
    fill: Sequence[float]

    def apply(self, batch: Batch) -> Batch:
        return batch.pad((self.height, self.width), self.fill).checked(self.height, self.width)


@dataclass(frozen=True)
class PadToMultiple(Step):
    multiple: int

    def apply(self, batch: Batch) -> Batch:
        return batch.pad(batch.size.ceil_div(self.multiple) * self.multiple, BLACK)


@dataclass(frozen=True)
class PadAround(Step):
    """To the next multiple above each side, with the picture in the middle."""

    multiple: int

    def apply(self, batch: Batch) -> Batch:
        size = (batch.size // self.multiple + 1) * self.multiple
        before = size // 2 - batch.size // 2
        after = size - batch.size - before
        return batch.add_border(
            [0, 0, *(x.value for x in before)], [0, 0, *(x.value for x in after)], BLACK
        )


@dataclass(frozen=True)
class LetterBox(Step):
    height: int
    width: int

    def apply(self, batch: Batch) -> Batch:
        ratio = _fitting((self.height, self.width), (batch.height, batch.width))
        factor = batch.scale_factor * (ratio.numerator / ratio.denominator)
        batch = batch.resize(ratio.times(batch.size, "nearest"), "opencv_area")
        batch = batch.pad((self.height, self.width), [128] * 3, centred=True)
        return replace(batch.checked(self.height, self.width), scale_factor=factor)


@dataclass(frozen=True)
class WarpCentre(Step):
    """The centres meet, and the picture's "long" side or its "width" fills the new width."""

    height: int
    width: int
    side: str

    def apply(self, batch: Batch) -> Batch:
        span = batch.side("long") if self.side == "long" else batch.width
        taps = []
        for old, new in ((batch.height, self.height), (batch.width, self.width)):
            margin = -(-new // self.width)  # Keeps the dividend positive.
            halves = (2 * span.like(new).arange() + (margin * self.width - new)) * span
            whole = old + halves // self.width - margin * span
            taps.append(warp_taps(whole, halves % self.width / self.width, old))
        return batch.warp(*taps)


@dataclass(frozen=True)
class WarpCorners(Step):
    """The first new pixel is the first old one, and the last lies just past the picture."""

    height: int
    width: int

    def apply(self, batch: Batch) -> Batch:
        taps = []
        for old, new in ((batch.height, self.height), (batch.width, self.width)):
            halves, last = 2 * old.like(new).arange() * old, max(new - 1, 1)
            scale = Ratio.of(old.like(last), old, FLOAT32_BITS)  # The toolkits' matrix is float32.
            drift = halves / last * (scale.error / scale.top / 2**FLOAT32_BITS)
            taps.append(warp_taps(halves // last, halves % last / last - drift, old))
        return batch.warp(*taps)
