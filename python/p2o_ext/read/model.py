"""Open a saved model: its program, and its weights checked against it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from p2o_ext import limits
from p2o_ext.errors import ExportError, quoted
from p2o_ext.program import Program, TensorType
from p2o_ext.read import legacy, locate, pir, sniff, weights
from p2o_ext.read.quantized import (
    WeightScales,
    declare_as_stored,
    dequantize_weights,
    read_weight_scales,
)
from p2o_ext.read.weights import Weight


@dataclass(frozen=True)
class SavedModel:
    path: Path  # Of the program.
    program: Program
    weights: dict[str, Weight]
    notes: list[str]
    #: Of a model with weight-only quantisation, which Paddle itself cannot run.
    weight_scales: WeightScales = field(default_factory=dict)

    @property
    def files(self) -> set[Path]:
        return {self.path, *(weight.path for weight in self.weights.values())}


def open_model(given: Path, params_file: Path | None, slot_order: legacy.SlotOrder) -> SavedModel:
    path, notes = locate.find_program(given)
    sniff.refuse_other_kinds(path)
    if (size := path.stat().st_size) > limits.PROGRAM_BYTES:
        raise ExportError(
            f"{path} has {size:,} bytes, and the limit for a program is {limits.PROGRAM_BYTES:,}. "
            "Check that it is the model's graph, and save large constants as weights."
        )
    if locate.is_legacy(path):
        stored = legacy.read(path, slot_order)
        program, names, notes = stored.program, stored.weight_names, notes + stored.notes
    else:
        program = pir.parse(pir.load_document(path, shown_as=path), path)
        names = list(program.parameters.values())
    if unsaved := set(program.parameters.values()) - set(names):
        raise ExportError(f"{path} is damaged: it never saves weight {quoted(min(unsaved))}.")

    found, weight_notes = _index_weights(path, params_file, sorted(set(names)))
    declare_as_stored(program, found)
    scales = read_weight_scales(path, program, found) if locate.is_legacy(path) else {}
    dequantize_weights(program, found, scales)
    for var, name in program.parameters.items():
        assert isinstance(var.type, TensorType)
        weights.check_types(found, {name: var.type})
    return SavedModel(path, program, found, notes + weight_notes, scales)


def _index_weights(
    program: Path, params_file: Path | None, names: list[str]
) -> tuple[dict[str, Weight], list[str]]:
    """The weights, and notes on where they were found."""
    source: Path | dict[str, Path]
    notes: list[str] = []
    if params_file is None:
        if not names:
            return {}, []
        source, notes = locate.find_weights(program, names)
    else:
        source = next(filter(Path.exists, (params_file, program.parent / params_file)), params_file)
        if source.is_dir():
            source = locate.one_file_each(source, names)
        elif not source.is_file():
            if not names:  # Scripts name the file whether or not Paddle had anything to put in it.
                return {}, [f"{params_file} does not exist, and the model needs no weights."]
            raise ExportError(f"The weights file {params_file} is missing. Check params_file.")
    files = {source: names} if isinstance(source, Path) else {p: [n] for n, p in source.items()}
    found: dict[str, Weight] = {}
    for path, held in files.items():
        if held:
            sniff.refuse_other_kinds(path)
        found |= weights.index_file(path, held)
    return found, notes
