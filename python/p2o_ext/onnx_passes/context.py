"""What a pass over the ONNX model is given, and where it leaves what it has to report."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from p2o_ext.options import Options
from p2o_ext.preprocess.feeds import Feeds
from p2o_ext.results import Blocker, Precision
from p2o_ext.targets import Target


@dataclass
class PassContext:
    target: Target
    options: Options
    scratch: Path
    #: They can be gone through many times, and are read anew each time.
    samples: Feeds | None = None
    blockers: list[Blocker] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    precision: Precision | None = None
