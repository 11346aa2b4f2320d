"""Run ONNX files in a runtime's own Python: serve.py ADAPTER.py. A job and its reply are a line."""

import json
import os
import runpy
import sys
from pathlib import Path

import numpy as np


def main() -> None:
    load = runpy.run_path(sys.argv[1])["load"]
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Runtimes print.
    for job in map(json.loads, sys.stdin):
        model = Path(job["model"])
        os.chdir(model.parent)
        try:
            run = load(model, job["inputs"], job["outputs"])
            for number, feed in enumerate(job["feeds"]):
                np.savez(f"got{number}.npz", *run(dict(np.load(feed))))
        except Exception as error:
            print(json.dumps(str(error) or repr(error)), file=replies, flush=True)
        else:
            print("null", file=replies, flush=True)


if __name__ == "__main__":
    main()
