"""Tables, and their places in the docs."""

from __future__ import annotations

import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from .timing import Ratio

DOCS = Path(__file__).parents[2] / "docs"


@dataclass
class Table:
    #: In the docs, the table stands between <!-- benchmark: NAME --> and <!-- end -->.
    name: str
    header: Sequence[str]
    rows: list[Sequence[object]] = field(default_factory=list)
    #: What it was measured with, besides the processor.
    packages: Sequence[str] = ("onnxruntime",)
    #: Sentences that follow it.
    remarks: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    #: Draws the table's plot into the docs' folder.
    plot: Callable[[Path], None] | None = None

    def hold(self, what: str, value: Ratio | float | str, bar: float | None) -> None:
        """A text in place of a figure says why there is none, and misses any bar."""
        figure = value.median if isinstance(value, Ratio) else value
        if isinstance(figure, str):
            self.missed.append(f"{what}: {figure}")
        elif bar is not None and figure > bar:
            self.missed.append(f"{what}: {figure:.3g}x, and the bar is {bar}x")

    def __str__(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        versions = ", ".join(f"{package} {version(package)}" for package in self.packages)
        parts = [
            "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows),
            " ".join([*self.remarks, f"Measured on {_processor()} with {versions}."]),
        ]
        if self.missed:
            parts += ["Bars that are missed:", "\n".join(f"- {x}." for x in self.missed)]
        return "\n\n".join(parts)

    def write(self, docs: Path) -> list[Path]:
        """Returns the pages that have a place for it."""
        place = re.compile(rf"(<!-- benchmark: {re.escape(self.name)} -->).*?(<!-- end -->)", re.S)
        pages = [page for page in docs.glob("*.md") if place.search(page.read_text("utf-8"))]
        for page in pages:
            text = place.sub(lambda old: f"{old[1]}\n{self}\n{old[2]}", page.read_text("utf-8"))
            page.write_text(text, "utf-8")
        if pages and self.plot:
            self.plot(docs)
        return pages


def _processor() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", facts)
    known = {"avx512_vnni": "AVX-512 and VNNI", "avx512f": "AVX-512", "avx2": "AVX2"}
    widest = next((f" ({title})" for flag, title in known.items() if flag in facts), "")
    return (name[1] if name else platform.machine()) + widest


def plot_ratios(ratios: dict[str, Ratio], label: str, docs: Path) -> None:
    from matplotlib.figure import Figure

    names = sorted(ratios, key=lambda name: -ratios[name].median)
    figure = Figure((7, 1 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="grey", linewidth=1)
    axes.hlines(names, [ratios[x].low for x in names], [ratios[x].high for x in names])
    axes.plot([ratios[x].median for x in names], names, "o")
    axes.set(xlabel=label, xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    (docs / "img").mkdir(exist_ok=True)
    figure.savefig(docs / "img" / "performance.png", dpi=110)
