#!/usr/bin/env bash
# Install the committed project as users do, and run the README's examples outside the checkout:
#   tools/check_release.sh [PYTHON ...]     default: python3.11 python3.13
# Each Python gets a wheel built from the sdist, and then an install from the git URL.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export ORT_DISABLE_TELEMETRY=1
git clone --quiet "$checkout" source
(($#)) || set -- python3.11 python3.13

run_examples() {
    venv/bin/python source/tools/check_docs.py source/README.md
    venv/bin/python -c "
from importlib.resources import files
assert all(files('p2o_ext').joinpath(name).is_file() for name in ('py.typed', '_core.pyi'))"
}

echo "== The README's own commands of installation"
git clone --quiet "$checkout" fresh
python3 source/tools/check_docs.py --run-by tools/check_release.sh source/README.md source/docs/install.md >install.sh
(cd fresh && PIP_QUIET=1 bash -euo pipefail ../install.sh && .venv/bin/python tools/check_docs.py README.md)

for python in "$@"; do
    rm -rf venv builder dist
    "$python" -m venv venv
    "$python" -m venv builder
    builder/bin/pip install --quiet build

    echo "== $(venv/bin/python --version): a wheel built from the sdist"
    builder/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log && exit 1; }
    venv/bin/pip install --quiet "$(echo dist/*.whl)[paddle]"
    run_examples

    echo "== $(venv/bin/python --version): an install from the git URL"
    venv/bin/pip uninstall --quiet --yes p2o-ext
    venv/bin/pip install --quiet --no-cache-dir "git+file://$checkout"
    run_examples
done
