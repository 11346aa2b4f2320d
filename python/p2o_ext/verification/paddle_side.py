"""Have a worker run the saved files in Paddle."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError, quoted
from p2o_ext.program import Var
from p2o_ext.read import locate, versions
from p2o_ext.read.custom_ops import custom_name
from p2o_ext.read.live.advice import INSTALL_PADDLE, path_advice
from p2o_ext.read.pir_edit import PirFile, Place
from p2o_ext.samples.generate import ATTENTION, with_dropped_inputs
from p2o_ext.source import ModelSource
from p2o_ext.verification.exchange import (
    PATIENCE,
    RECORD_ELSEWHERE,
    RunFailed,
    Sample,
    load_arrays,
)
from p2o_ext.worker.client import JobFailed, Worker

_ATTENTION_MARK = f"p2o_ext.{ATTENTION}"
#: Ops that touch files or the network, or run code that the model brings.
_OUTSIDE_WORLD = re.compile(
    r"(load|save)(_combine)?_?|py_func_?|read_file|run_program|\w+_engine|create_\w*reader"
    r"|(p_|partial_)?(send|recv)(_v2|_save|_barrier|_array)?|send_and_recv|\w*listen_and_serv|prefetch"
    r"|fetch_barrier|checkpoint_notify|(c_)?gen_\w+_id|c_comm_init\w*|comm_init_all"
    r"|distributed_(lookup_table|push_sparse)|(pull|push)_\w*(sparse|dense)\w*"
)
_UNKNOWN_OP = re.compile(r"Operator \((\S+)\) is not registered")


class PaddleSide:
    def __init__(
        self, source: ModelSource, libraries: Sequence[Path], worker: Worker, scratch: Path
    ) -> None:
        saved = source.saved
        self._source, self._worker, self._scratch = source, worker, scratch
        self._program, self._file = source.whole or saved.program, saved.path.absolute()
        self._is_legacy = locate.is_legacy(saved.path)
        release = _installed_paddle(saved.path, self._is_legacy)
        self._title = f"Paddle {release}".strip()
        #: The installed release, and the one that saved the model, as 3001000 for 3.1.0.
        self.version, self.saved_version = _as_number(release), _pir_release(saved.program.version)
        self._libraries = [str(library.absolute()) for library in libraries]
        self._known_ops = {name for library in self._libraries for name in self._load(library)}
        self._places: dict[Var, str | Place] = {}
        #: What the installed Paddle runs otherwise in a legacy file, and the outputs after it.
        self.redefined: list[tuple[str, set[int]]] = []
        #: Paddle cannot run weights that are stored as integers, so it is given their products.
        self._scales_file = scratch / "weight_scales.npz"
        np.savez(self._scales_file, *saved.weight_scales.values())
        names = self._survey_legacy() if self._is_legacy else self._survey_pir()
        self._has_attention = ATTENTION in names

    def _load(self, library: str) -> list[str]:
        try:
            return list(self._worker.run("load_ops", patience=PATIENCE, library=library))
        except JobFailed as error:
            raise ExportError(
                f"Paddle cannot load the op library {library}: {error}. Build it for the installed "
                "Paddle, with paddle.utils.cpp_extension."
            ) from None

    def _survey_legacy(self) -> set[str]:
        try:
            survey = self._worker.run("survey_legacy", patience=PATIENCE, program=str(self._file))
        except JobFailed as error:
            raise self._unable(str(error)) from None
        _refuse_outside_world(survey["types"])
        self.saved_version, outputs = survey["version"], self._source.saved.program.body.yields
        for op in survey["redefined"]:
            at_cut = (i for i, var in enumerate(outputs) if var.name in op["variables"])
            columns = at_cut if self._source.whole else op["columns"]
            self.redefined.append((op["subject"], set(columns)))
        # A variable can be written again, and only its last contents can be fetched.
        results = (var for op in self._program.body.ops for var in op.results)
        latest = {getattr(x, "name", ""): x for x in (*self._program.parameters, *results)}
        self._places = {var: name for name, var in latest.items() if name}
        return set(survey["types"])

    def _survey_pir(self) -> set[str]:
        file = PirFile(self._file)
        full_names = file.op_names()
        names = {name.partition(".")[2] for name in full_names}
        _refuse_outside_world(names)
        for name in sorted(names - self._known_ops - {ATTENTION}):
            if f"custom_op.{name}" in full_names:
                raise ExportError(_needs_library(name))
        if ATTENTION in names:
            self._file = self._scratch / "stand_ins.json"
            file.stand_in_for(ATTENTION, _ATTENTION_MARK, self._file)
        places = file.places()
        self._places = {var: places[var.id] for var in self._program.parameters if var.id in places}
        for op in self._program.body.ops:
            for var in op.results:
                # A value that a loop or branch overwrites has the id of the one that it replaces.
                place = places.get(var.id)
                if place and (not op.blocks or place.op == f"pd_op.{op.name}"):
                    self._places[var] = place
        return names

    def can_fetch(self, var: Var) -> bool:
        return var in self._places or var in self._program.body.arguments

    def outputs(self, sample: Sample, jitter: int = 0, as_half: bool = False) -> list[Array]:
        """`jitter`, unless 0, seeds a slight disturbance: `as_half`, in float16's last digit."""
        if self._source.whole:
            return self.values(sample, self._source.saved.program.body.yields, jitter, as_half)
        arrays, layer = self._run(sample, None, jitter, as_half), self._source.layer
        return [arrays[column] for column in layer.columns] if layer else arrays

    def values(
        self, sample: Sample, wanted: Sequence[Var], jitter: int = 0, as_half: bool = False
    ) -> list[Array]:
        """Any values from outside loops and branches for which can_fetch() holds."""
        found = dict(zip(self._source.saved.program.body.arguments, sample.paddle, strict=True))
        if not all(map(self.can_fetch, wanted)):
            raise self._unable("it cannot return the values at which the model was cut")
        if missing := [var for var in dict.fromkeys(wanted) if var not in found]:
            arrays = self._run(sample, [self._places[var] for var in missing], jitter, as_half)
            found.update(zip(missing, arrays, strict=True))
        return [found[var] for var in wanted]

    def _run(
        self, sample: Sample, fetch: Sequence[Any] | None, jitter: int, as_half: bool
    ) -> list[Array]:
        feed, results = self._scratch / "paddle_feed.npz", self._scratch / "paddle.npz"
        np.savez(
            feed, *with_dropped_inputs(self._program, self._source.saved.program, sample.paddle)
        )
        files = sorted({weight.path.absolute() for weight in self._source.saved.weights.values()})
        model = {
            "program": str(self._file),
            "is_legacy": self._is_legacy,
            "weights_folder": str((files or [self._file])[0].parent),
            "weights_file": str(files[0]) if len(files) == 1 else None,
            "scaled_weights": list(self._source.saved.weight_scales),
            "scales_file": str(self._scales_file),
            "attention_mark": _ATTENTION_MARK if self._has_attention else None,
        }
        try:
            reply = self._worker.run(
                "run_paddle",
                patience=PATIENCE,
                model=model,
                libraries=self._libraries,
                inputs=self._program.input_names,
                feed=str(feed),
                fetch=fetch,
                jitter=jitter,
                as_half=as_half,
                results=str(results),
            )
        except JobFailed as error:
            if _UNKNOWN_OP.search(str(error)):
                raise self._unable(str(error)) from None
            raise RunFailed(self._title, str(error)) from error
        if reply:
            raise self._unable(reply["error"])
        return load_arrays(results)

    def _unable(self, cause: str) -> ExportError:
        if unknown := _UNKNOWN_OP.search(cause):
            cause = f"it lacks the op {quoted(unknown[1])}"
            customs = {op.name for op in self._program.body.all_ops() if op.is_custom}
            if custom_name(unknown[1]) in customs:
                return ExportError(_needs_library(unknown[1]))
        remedy = (
            path_advice(*sorted(self._source.saved.files), self._scales_file) or RECORD_ELSEWHERE
        )
        return ExportError(
            f"The installed {self._title} cannot run {self._source.name}, so it cannot judge the "
            f"export: {cause.rstrip('. ')}. {remedy}"
        )


def _installed_paddle(model: Path, is_legacy: bool) -> str:
    if not importlib.util.find_spec("paddle"):
        raise ExportError(
            f"Paddle is not installed, and verifying runs it. {INSTALL_PADDLE} "
            f"Or: {RECORD_ELSEWHERE}"
        )
    packages = ("paddlepaddle", "paddlepaddle-gpu")
    version = next((x.version for name in packages for x in metadata.distributions(name=name)), "")
    if version.startswith("2.") and not is_legacy:
        raise ExportError(
            f"The installed Paddle {version} cannot load {model}, which Paddle 3 saved. "
            f"{RECORD_ELSEWHERE}"
        )
    return version


def _as_number(release: str) -> int:
    """A build of one's own calls itself 0.0.0, and is taken for the newest."""
    found = re.match(r"([1-9]\d*)\.(\d+)\.(\d+)", release)
    return int("".join(x.zfill(3) for x in found.groups())) if found else versions.PADDLE_3_3


def _pir_release(format_version: int) -> int:
    """Only as far as `trace` needs it: every other op is marked when the file is read."""
    return versions.PADDLE_3 if format_version < 2 else versions.PADDLE_3_1


def _refuse_outside_world(names: Iterable[str]) -> None:
    for name in sorted(filter(_OUTSIDE_WORLD.fullmatch, names)):
        raise ExportError(
            f"The model has the op {name:.80}, which reaches outside it, so it is not run."
        )


def _needs_library(op: str) -> str:
    return (
        f"Paddle needs the library of the custom op {quoted(op)} to run the model. Give that "
        f"file to verify in `op_libraries` (--op-library). Or: {RECORD_ELSEWHERE}"
    )
