"""What a file's metadata says of its precision, so that `verify` can judge it the same way."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from p2o_ext.errors import ExportError
from p2o_ext.onnx_passes.accuracy.metric import DEFAULT_TOLERANCE

KEY = "p2o_ext.precision"
#: The export stops just below its tolerance, so other samples are often a little above it.
_SLACK = 2


@dataclass(frozen=True)
class Record:
    kind: str  # "int8" or "float16".
    metric: str  # "default" or "custom".
    tolerance: float
    error: float
    samples: int
    #: By the default metric, which is the only one that a reader of the file has.
    default_error: float

    @property
    def bound(self) -> float:
        """For the mean of the default metric on other samples."""
        if self.metric == "default":
            return _SLACK * self.tolerance
        return _SLACK * max(self.default_error, DEFAULT_TOLERANCE)

    def as_metadata(self) -> dict[str, str]:
        return {KEY: json.dumps(asdict(self), sort_keys=True)}


def read_record(metadata: Mapping[str, str]) -> Record | None:
    if KEY not in metadata:
        return None
    try:
        record = Record(**json.loads(metadata[KEY]))
        if not (0 < record.bound < math.inf and record.kind in ("int8", "float16")):
            raise ValueError(KEY)
    except (RecursionError, TypeError, ValueError):
        raise ExportError(
            f"The file's metadata {KEY} is damaged. Export the model again."
        ) from None
    return record
