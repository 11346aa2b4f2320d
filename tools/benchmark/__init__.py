"""The project's benchmark. docs/performance.md gives the method and the results."""

import os
import warnings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("GLOG_minloglevel", "2")
# Idle threads of NumPy's would count as the time of whatever runs beside them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
warnings.filterwarnings("ignore", module="paddle")
