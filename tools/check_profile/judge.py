"""Export one case for a target, run it there, and compare the results with Paddle's."""

import hashlib
import shutil
import tempfile
from collections.abc import MutableMapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import p2o_ext
from p2o_ext.errors import InternalError
from p2o_ext.targets.profile import find_profile

from .runtime import RuntimeProcess

#: Of an output's largest magnitude. MNN's convolutions are inexact, and RKNN computes in half.
_TOLERANCES = {"mnn": 3e-3, "rknn": 2e-2}
_USUAL_TOLERANCE, _HALF_TOLERANCE = 2e-4, 1e-2
_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass
class Judge:
    target: str
    opset: int
    runtime: RuntimeProcess
    #: A digest of a file and its inputs -> the verdict, so that only changed files run again.
    known: MutableMapping[str, list[str]]
    fix_shapes: bool
    keep: Path | None

    def __call__(self, case: Path) -> list[str]:
        """The verdict, in capitals if it is a fault of the profile, and its cause."""
        feeds, shapes = sorted(case.absolute().glob("inputs*.npz")), None
        if self.fix_shapes or "fixed_inputs" in find_profile(self.target).quirks:
            feeds = feeds[:1]
            shapes = {name: array.shape for name, array in np.load(feeds[0]).items()}
        with tempfile.TemporaryDirectory() as folder:
            options = {"target": self.target, "input_shapes": shapes}
            try:
                made = p2o_ext.export(case, self.opset, save_file=Path(folder, "m.onnx"), **options)
            except InternalError as error:
                return ["BUG", str(error)]
            except p2o_ext.ExportError as error:
                return ["refused", str(error).partition("\n")[2] or str(error)]
            digest = hashlib.sha256(b"".join(f.read_bytes() for f in (made.path, *feeds)))
            digest.update(repr(made.warnings).encode())
            if (key := digest.hexdigest()) not in self.known:
                self.known[key] = self._run(made, feeds)
            if self.keep:
                shutil.copytree(folder, self.keep / case.name, dirs_exist_ok=True)
        return self.known[key]

    def _run(self, made: p2o_ext.Export, feeds: list[Path]) -> list[str]:
        inputs, outputs = ([end.name for end in ends] for ends in (made.inputs, made.outputs))
        job = {"model": str(made.path), "inputs": inputs, "outputs": outputs}
        if failure := self.runtime.run(job | {"feeds": list(map(str, feeds))}):
            arrays = [array for feed in feeds for array in np.load(feed).values() if not array.size]
            return [
                "warned" if arrays and _is_excused(made.warnings, arrays) else "UNUSABLE",
                failure,
            ]
        verdict = ["right", ""]
        for number, feed in enumerate(feeds):
            expected = list(
                np.load(feed.with_name(feed.name.replace("inputs", "expected"))).values()
            )
            got = dict(
                zip(outputs, np.load(made.path.with_name(f"got{number}.npz")).values(), strict=True)
            )
            for position, theirs in enumerate(expected):
                ours = got[outputs[position]]
                if (count := got.get(f"{outputs[position]}_count")) is not None:
                    ours = ours[: int(count.item())]
                if not (gap := self._difference(theirs, ours)):
                    continue
                verdict = ["warned", f"output {position} of run {number} {gap}"]
                if not _is_excused(made.warnings, [*np.load(feed).values(), theirs]):
                    return ["WRONG", verdict[1]]
        return verdict

    def _difference(self, expected: np.ndarray, got: np.ndarray) -> str:
        """Dtypes and axes of size 1 are not compared: runtimes narrow the one and add the other."""
        if expected.size == got.size == 0:
            return ""
        if expected.squeeze().shape != got.squeeze().shape:
            return f"has shape {got.shape}, not {expected.shape}"
        got = got.reshape(expected.shape)
        tolerance = _TOLERANCES.get(self.target.partition("-")[0], _USUAL_TOLERANCE)
        if expected.dtype == np.float16:
            tolerance = max(tolerance, _HALF_TOLERANCE)
        if expected.dtype.kind != "f" and got.dtype.kind != "f":
            tolerance = 0
        scale = np.abs(expected[np.isfinite(expected)].astype("f8")).max(initial=1)
        close = np.isclose(got.astype("f8"), expected, 0, tolerance * scale, equal_nan=True)
        if close.all():
            return ""
        return f"({expected.dtype}) has {got[~close][:4]}, not {expected[~close][:4]}"


def _is_excused(warnings: tuple[str, ...], arrays: list[np.ndarray]) -> bool:
    """Whether the export warned of the kind of numbers that this run has."""
    text = " ".join(warnings)
    if "NaN" in text and any(not np.isfinite(array).all() for array in arrays):
        return True
    if "in float16" in text and any((abs(x.astype("f8")) > _LARGEST_HALF).any() for x in arrays):
        return True
    if "remainder" in text or ("is empty" in text and any(x.size == 0 for x in arrays)):
        return True
    is_wide = (
        x.dtype == np.float64 or (x.dtype.kind == "i" and (abs(x) > 2**24).any()) for x in arrays
    )
    return "32 bits" in text and any(is_wide)
