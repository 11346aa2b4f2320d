"""Open what the user gave as a model, for the length of one call."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from p2o_ext import _core
from p2o_ext.collector import collector_paused
from p2o_ext.errors import ExportError, OptionError
from p2o_ext.lower.rules import Rules
from p2o_ext.options import Options, as_path
from p2o_ext.paddle_passes.cut import cut_before
from p2o_ext.paddle_passes.simplify import simplify
from p2o_ext.program import Program
from p2o_ext.read.live import LiveLayer, is_live, save_live
from p2o_ext.read.model import SavedModel, open_model
from p2o_ext.samples import open_samples
from p2o_ext.write.temporary import temporary_folder


@dataclass(frozen=True)
class ModelSource:
    saved: SavedModel
    name: str  # For messages.
    rules: Rules
    scratch: Path
    layer: LiveLayer | None = None
    #: If the program has been cut: the one that the files hold.
    whole: Program | None = None

    def cut_before(self, names: Collection[str]) -> ModelSource:
        if not names:
            return self
        slots = {op: entry.inputs for op, entry in _core.table().items()}
        saved = replace(self.saved, program=cut_before(self.saved.program, names, slots))
        return replace(self, saved=saved, whole=self.saved.program)

    def for_kept_inputs(self, options: Options) -> Options:
        """The shape of an input that a cut has dropped may still be given."""
        if not (self.whole and options.input_shapes):
            return options
        dropped = self.dropped_inputs
        shapes = {name: x for name, x in options.input_shapes.items() if name not in dropped}
        return replace(options, input_shapes=shapes)

    def prepared(self, options: Options) -> tuple[ModelSource, Options]:
        """Once for a call: samples that come from a generator can be read only once."""
        if options.samples is not None:
            options = replace(options, samples=open_samples(options.samples, self.scratch))  # type: ignore[arg-type]
        return self.cut_before(options.cut_before), self._with_own_names(options)

    @property
    def dropped_inputs(self) -> set[str]:
        """Those that a cut has removed."""
        program = self.saved.program
        return set((self.whole or program).input_names) - set(program.input_names)

    def _with_own_names(self, options: Options) -> Options:
        """An output that a dict's key names may still be renamed by Paddle's name for it."""
        if not (self.layer and isinstance(options.output_names, Mapping)):
            return options
        keys, own = self.layer.renamed, self.saved.program.output_names
        pairs = options.output_names.items()
        names = {old if old in own else keys.get(old, old): new for old, new in pairs}
        return replace(options, output_names=names)


@contextmanager
def open_source(model: Any, options: Options) -> Iterator[ModelSource]:
    """Within it, a file that cannot be read or written gives an ExportError."""
    if is_live(model) and options.params_file is not None:
        raise OptionError("A Layer or function holds its own weights, so it takes no params_file.")
    if not is_live(model) and options.input_spec is not None:
        raise OptionError(
            "input_spec is for a paddle.nn.Layer or a function. A saved model takes input_shapes."
        )
    rules = Rules()
    try:
        with temporary_folder() as scratch:
            path = scratch / "live" / "model" if is_live(model) else as_path(model, "The model")
            layer = None
            if is_live(model):
                layer = save_live(model, options.input_spec, options, path)
            with collector_paused():
                saved = open_model(path, options.params_file, rules.slot_order)
                rules.assign_to_custom_ops(saved.program)
                if layer:
                    layer.arrange(saved.program)
                simplify(saved.program)
            name = layer.name.replace("the", "The", 1) if layer else str(saved.path)
            yield ModelSource(saved, name, rules, scratch, layer)
    except OSError as error:
        raise ExportError(
            f"{error.filename or 'A temporary file'} cannot be used: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from error
