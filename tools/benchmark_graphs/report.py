"""The measured figures, as tables and as a chart."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure as Picture
from tools.benchmark_graphs.cases import REFERENCE, Case, Model


@dataclass(frozen=True)
class Figure:
    amount: float
    #: To the reference: the median, the least and the greatest of the runs.
    ratio: float
    low: float
    high: float


#: A model's name -> its figure, or why it has none.
Column = dict[str, Figure | str]

WRONG = "wrong"

HEADINGS = {
    "ms": "Time",
    "threads_ms": "{threads} threads",
    "startup_ms": "Start-up",
    "mib": "Memory",
    "arena_mib": "With arena",
    "openvino": "OpenVINO",
    "mnn": "MNN",
}


@dataclass(frozen=True)
class Result:
    case: Case
    models: dict[str, Model]
    columns: dict[str, Column]

    def label(self, name: str) -> str:
        if name == REFERENCE:
            return self.case.reference
        return name if self.models[name].onednn else f"{name}, without oneDNN"

    def faults(self) -> Iterator[str]:
        for key, column in self.columns.items():
            for name, figure in column.items():
                place = f"{self.case.kind}, {self.case.title}, {self.label(name)}, {key}"
                bar = self.models[name].bars.get(key)
                if figure == WRONG:
                    yield f"{place}: the result is wrong"
                elif bar and isinstance(figure, Figure) and figure.ratio > bar:
                    yield f"{place}: {figure.ratio:.2f}x, above the bar of {bar}x"


def _cell(key: str, name: str, figure: Figure | str) -> str:
    if isinstance(figure, str):
        return figure
    if name == REFERENCE or key in ("openvino", "mnn"):
        digits = int(figure.amount < 20)
        return f"{figure.amount:.{digits}f} {'MiB' if key.endswith('mib') else 'ms'}"
    spread = f" ({figure.low:.2f}-{figure.high:.2f})" if key == "ms" else ""
    return f"{figure.ratio:.2f}x{spread}"


def table(result: Result, threads: int) -> str:
    headings = [HEADINGS[key].format(threads=threads) for key in result.columns]
    rows = [[f"{result.case.kind}, {result.case.title}", *headings], ["---"] * (len(headings) + 1)]
    for name in result.models:
        cells = [_cell(key, name, column.get(name, "")) for key, column in result.columns.items()]
        rows.append([result.label(name), *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


#: The models in the chart, and their colours.
SERIES = {"opset 11": "#0b62a4", "four GatherElements": "#e39b34", "Paddle": "#a3a9b0"}
LONGEST_BAR = 7


def draw_chart(results: list[Result], path: Path) -> None:
    shown = [result for result in results if "opset 11" in result.models]
    picture = Picture(figsize=(9, 1.3 + 0.6 * len(shown)), layout="constrained")
    axes = picture.subplots()
    for rank, (name, color) in enumerate(SERIES.items()):
        places, ratios = [], []
        for row, result in enumerate(shown):
            present = [series for series in SERIES if series in result.models]
            if isinstance(figure := result.columns["ms"].get(name), Figure):
                places.append(row + 0.27 * (present.index(name) - (len(present) - 1) / 2))
                ratios.append(figure.ratio)
        label = f"p2o_ext at {name}" if rank == 0 else name
        bars = axes.barh(places, [min(x, LONGEST_BAR) for x in ratios], 0.25, color=color)
        bars.set_label(label)
        texts = [f"{x:.2f}x" if x <= LONGEST_BAR else f"{x:.0f}x (cut)" for x in ratios]
        axes.bar_label(bars, texts, padding=3, fontsize=8, bbox={"color": "white", "pad": 0})
    labels = [f"{r.case.kind}, {r.case.title}\nagainst {r.case.reference}" for r in shown]
    axes.set_yticks(range(len(shown)), labels, fontsize=9)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.set_xlim(0, LONGEST_BAR + 0.9)
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":", zorder=0)
    axes.set_xlabel(
        "Time on one CPU thread, relative to native ops in onnxruntime (less is better)"
    )
    axes.spines[["top", "right"]].set_visible(False)
    picture.legend(loc="outside upper center", ncols=len(SERIES), frameon=False)
    picture.savefig(path, dpi=110, metadata={"Software": None})
