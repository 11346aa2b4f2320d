"""What a verification finds, and how it is put to the user."""

from __future__ import annotations

from dataclasses import dataclass, replace

from p2o_ext.errors import printable

MATCHES, DIFFERS, CANNOT_TELL = "matches", "differs", "cannot tell"


@dataclass(frozen=True)
class OutputCheck:
    """How one of the runtime's results compares with Paddle's."""

    name: str
    #: The largest absolute difference. Infinite if shapes, dtypes or non-finite values differ.
    error: float
    ok: bool
    detail: str
    #: False if this run shows the output to be neither right nor wrong.
    conclusive: bool = True

    @property
    def verdict(self) -> str:
        return MATCHES if self.ok else DIFFERS if self.conclusive else CANNOT_TELL

    def in_doubt(self, reason: str) -> OutputCheck:
        return replace(self, ok=False, conclusive=False, detail=f"{self.detail}; {reason}")


@dataclass(frozen=True)
class Divergence:
    """The first Paddle op whose result differs."""

    op: str
    place: str
    error: float
    detail: str
    #: The places of ops just before it whose results the ONNX file does not keep.
    unchecked: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.op} at {self.place}: {self.detail}"


@dataclass(frozen=True)
class Verification:
    outputs: tuple[OutputCheck, ...]
    first_divergence: Divergence | None
    rtol: float
    atol: float
    #: Whether the inputs were made up, for lack of a feed.
    generated_inputs: bool
    uses_float16: bool
    #: With its version, as in "onnxruntime 1.24.1".
    runtime: str
    #: What the results were compared with: "Paddle", "the live Layer" or "the expected results".
    reference: str
    #: What limits the verdict, or explains it.
    notes: tuple[str, ...]
    #: How many samples were compared. Generated inputs count as one.
    samples: int = 1
    #: Of several: the one with the largest error, on which `first_divergence` was found.
    worst_sample: str | None = None
    #: The runtime that the file was meant for, if `computed_in` has stood in for it.
    not_run_in: str | None = None
    #: The runtime that gave the numbers. It differs from `runtime` if that only built an engine.
    computed_in: str = ""
    #: For a file that records its accuracy: the largest mean error, in place of rtol and atol.
    metric_bound: float | None = None

    @property
    def ok(self) -> bool:
        return all(output.ok for output in self.outputs)

    @property
    def verdict(self) -> str:
        found = {output.verdict for output in self.outputs}
        return next((verdict for verdict in (DIFFERS, CANNOT_TELL) if verdict in found), MATCHES)


def headline(result: Verification) -> str:
    inputs = "the feed" if result.samples == 1 else f"{result.samples:,} samples"
    inputs = "generated inputs" if result.generated_inputs else inputs
    claim = {
        MATCHES: f"{result.computed_in} matches",
        DIFFERS: f"{result.computed_in} does not match",
        CANNOT_TELL: f"Not verified: cannot tell whether {result.computed_in} matches",
    }[result.verdict]
    bounds = f"rtol {result.rtol:g}, atol {result.atol:g}"
    if result.metric_bound:
        bounds = f"mean error up to {result.metric_bound:.3g}, as the file records"
    line = f"{claim} {result.reference} on {inputs} ({bounds})."
    return f"{line} It was not run in {result.not_run_in}." if result.not_run_in else line


def short_verdict(result: Verification) -> str:
    """For the end of the export command's report."""
    if not result.ok:
        return "not verified"
    missing = f", but not run in {result.not_run_in}" * bool(result.not_run_in)
    return f"verified against {result.reference} in {result.computed_in}{missing}"


def describe(result: Verification) -> str:
    labels = {MATCHES: "ok", DIFFERS: "DIFFERS", CANNOT_TELL: "UNKNOWN"}
    width = max(len(output.name) for output in result.outputs)
    lines = [headline(result)]
    lines += [
        f"  {output.name:{width}}  {labels[output.verdict]:7}  {output.detail}"
        for output in result.outputs
    ]
    if result.worst_sample:
        lines.append(f"The worst sample is {result.worst_sample}.")
    if first := result.first_divergence:
        lines.append(f"The first op whose result differs is {first}.")
        if first.unchecked:
            lines.append(
                f"The cause may also be {', '.join(first.unchecked[:5])}, just before it, of which "
                "the file keeps no result."
            )
    lines += result.notes
    if result.uses_float16 and result.verdict == DIFFERS:
        lines.append(
            "The file uses half precision. If a float32 export matches, rounding is the cause."
        )
    return "\n".join(map(printable, lines))
