"""What a verification finds, and how it is put to the user."""

from __future__ import annotations

from dataclasses import dataclass

from p2o_ext.errors import printable


@dataclass(frozen=True)
class OutputCheck:
    """How one of onnxruntime's results compares with Paddle's."""

    name: str
    #: The largest absolute difference. Infinite if shapes, dtypes or non-finite values differ.
    error: float
    ok: bool
    detail: str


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

    @property
    def ok(self) -> bool:
        return all(output.ok for output in self.outputs)


def describe(result: Verification) -> str:
    inputs = "generated inputs" if result.generated_inputs else "the feed"
    lines = [
        f"onnxruntime {'matches' if result.ok else 'does not match'} Paddle on {inputs} "
        f"(rtol {result.rtol:g}, atol {result.atol:g})."
    ]
    width = max(len(output.name) for output in result.outputs)
    lines += [
        f"  {output.name:{width}}  {'ok     ' if output.ok else 'DIFFERS'}  {output.detail}"
        for output in result.outputs
    ]
    if first := result.first_divergence:
        lines.append(f"The first op whose result differs is {first}.")
        if first.unchecked:
            lines.append(
                f"The cause may also be {', '.join(first.unchecked[:5])}, just before it, of which "
                "the file keeps no result."
            )
    if result.uses_float16 and not result.ok:
        lines.append(
            "The file uses half precision. If a float32 export matches, rounding is the cause."
        )
    return "\n".join(map(printable, lines))
