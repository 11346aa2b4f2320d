"""The command's output, as plain text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from p2o_ext.diagnose.compatibility import Compatibility
from p2o_ext.diagnose.messages import describe_blockers
from p2o_ext.diagnose.support import SupportedOp
from p2o_ext.errors import ExportError, printable
from p2o_ext.results import Export, Inspection, OpInfo, Precision
from p2o_ext.verification import NOT_VERIFIED
from p2o_ext.write.external_data import stored_size

_MOST_OPS_SHOWN = 3


def _table(rows: Iterable[Sequence[object]]) -> str:
    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _inputs_and_outputs(model: Export | Inspection) -> str:
    rows = []
    for kind, tensors in (("input", model.inputs), ("output", model.outputs)):
        for tensor in tensors:
            shape = ", ".join("?" if size is None else str(size) for size in tensor.shape)
            rows.append((kind, tensor.name, tensor.dtype, f"[{shape}]"))
    return _table(rows)


def op_counts(ops: Iterable[OpInfo]) -> str:
    rows = [(entry.op, entry.count, entry.source, entry.rung) for entry in ops]
    return _table([("op", "count", "source", "rung"), *rows])


def _is_in_doubt(result: Export) -> bool:
    return any(warning.startswith(NOT_VERIFIED) for warning in result.warnings)


def exported(result: Export) -> str:
    checked = result._verdict and f", {result._verdict}"
    wrote = f"Wrote {printable(str(result.path))} (opset {result.opset}{checked})"
    cost = _precision(result.path, result.precision) if result.precision else []
    return "\n".join([wrote, _inputs_and_outputs(result), *cost])


def _precision(path: Path, precision: Precision) -> list[str]:
    size = f"Size: {stored_size(path) / 1e6:,.2f} MB."
    if precision.error is None:
        lines = [f"{size} The error was not measured, for lack of samples."]
    else:
        lines = [
            f"{size} Error against float32: {precision.error:.3g} on {precision.samples:,} "
            f"samples, with a tolerance of {precision.tolerance:g}."
        ]
    by_reason = defaultdict(list)
    for place, reason in precision.kept_float.items():
        by_reason[reason].append(place)
    lines += ["Left in float32:"] * bool(by_reason)
    for reason, places in by_reason.items():
        lines.append(printable(f"  {reason} ({len(places)}): {_some(places)}"))
    return lines


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_OPS_SHOWN} more" * (len(names) > _MOST_OPS_SHOWN)
    return ", ".join(names[:_MOST_OPS_SHOWN]) + more


def summary(results: Mapping[str, Export | ExportError]) -> str:
    rows: list[Sequence[object]] = [("model", "result", "opset", "file")]
    for name, result in results.items():
        if isinstance(result, Export):
            outcome = "unconfirmed" if _is_in_doubt(result) else "ok"
            rows.append((name, outcome, result.opset, result.path))
        else:
            rows.append((name, "FAILED", None, None))
    failed = sum(isinstance(result, ExportError) for result in results.values())
    return f"{_table(rows)}\n{len(results) - failed} exported, {failed} failed"


def inspection(found: Inspection, opset: int | str) -> str:
    at = f"at opset {found.lowest_opset if opset == 'lowest' else opset}"
    verdict = [f"Nothing blocks an export {at}."]
    if found.blockers:
        at = "at every opset" if opset == "lowest" else at
        verdict = [f"What blocks an export {at}:", *describe_blockers(found.blockers)]
    verdict.append(f"Lowest opset that works: {found.lowest_opset or 'none'}")
    return "\n\n".join([_inputs_and_outputs(found), op_counts(found.ops), "\n".join(verdict)])


def compatibility(targets: Sequence[Compatibility]) -> str:
    rows: list[Sequence[object]] = [("target", "lowest opset", "blocked by", "what would help")]
    reasons = []
    for entry in targets:
        ops = list(dict.fromkeys(blocker.op for blocker in entry.blockers))
        remedy = entry.remedy and f"{entry.remedy} (opset {entry.lowest_opset_with_remedy})"
        rows.append((entry.target, entry.lowest_opset or "none", _some(ops) or None, remedy))
        first = {blocker.op: blocker.reason for blocker in reversed(entry.blockers)}
        for op in ops[:_MOST_OPS_SHOWN]:
            reason = " ".join(first[op].split())
            reasons.append(printable(f"{entry.target}, {op:.80}: {reason:.300}"))
    return "\n\n".join(filter(None, [_table(rows), "\n".join(reasons)]))


def support(ops: Iterable[SupportedOp]) -> str:
    rows = [
        (op.op, op.source, op.lowest_opset, ", ".join(map(str, op.rungs)) or None, op.limits)
        for op in ops
    ]
    return _table([("op", "source", "from opset", "rungs", "limits"), *rows])
