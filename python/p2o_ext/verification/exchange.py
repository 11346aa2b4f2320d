"""What the two sides of a verification share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError

#: Running a whole model may take this many times the worker's usual time limit.
PATIENCE = 10


class Sample(NamedTuple):
    #: For messages. Empty if it is the only one.
    name: str
    #: In the order of each side's inputs. They differ if the file has its own pre-processing.
    onnx: Sequence[Array]
    paddle: Sequence[Array]


class RunFailed(ExportError):
    """A model that has been loaded fails on the inputs."""

    def __init__(self, runtime: str, cause: str) -> None:
        super().__init__(f"{runtime} cannot run the model on these inputs: {cause.rstrip('. ')}.")


#: The way out wherever the installed Paddle cannot be the judge.
RECORD_ELSEWHERE = (
    "Record the outputs with the Paddle that saved the model, and give them to verify in "
    "`expected=` (--expected), with their feed."
)


def load_arrays(file: Path) -> list[Array]:
    """Those that the worker has left in `file`, which is then removed."""
    with np.load(file) as stored:
        arrays = list(stored.values())
    file.unlink()
    return arrays
