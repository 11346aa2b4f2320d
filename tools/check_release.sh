#!/usr/bin/env bash
# Install the committed project as users do, and run the demo outside the checkout:
#   tools/check_release.sh [PYTHON ...]     default: python3.11 python3.12
# Each Python gets a wheel built from the sdist, and then an install from the git URL.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export ORT_DISABLE_TELEMETRY=1
git clone --quiet "$checkout" source
cp source/tools/demo.py .

run_main_job() {
    venv/bin/python demo.py
    venv/bin/p2o-ext export source/tests/data/paddle_2.6 --opset 11 --save-file model.onnx --verify
    venv/bin/python -c "
from importlib.resources import files
assert all(files('p2o_ext').joinpath(name).is_file() for name in ('py.typed', '_core.pyi'))"
}

(($#)) || set -- python3.11 python3.12
for python in "$@"; do
    rm -rf venv builder dist
    "$python" -m venv venv
    "$python" -m venv builder
    builder/bin/pip install --quiet build
    echo "== $(venv/bin/python --version): a wheel built from the sdist"
    builder/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log && exit 1; }
    venv/bin/pip install --quiet dist/*.whl
    run_main_job
    echo "== $(venv/bin/python --version): an install from the git URL"
    venv/bin/pip uninstall --quiet --yes p2o-ext
    venv/bin/pip install --quiet --no-cache-dir "git+file://$checkout"
    run_main_job
done
