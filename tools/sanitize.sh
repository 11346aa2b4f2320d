#!/usr/bin/env bash
# Run the mapper tests under AddressSanitizer and UBSan: tools/sanitize.sh [PYTEST ARGUMENTS]
# Needs GCC, and an environment in which the project's test extra is installed.
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- tests/ops
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
python -m pip install --quiet --no-deps --target "$build" . \
    --config-settings=cmake.define.P2O_EXT_SANITIZE=ON --config-settings=install.strip=false

# The sanitizer's dlopen does not follow Paddle's search path to MKL.
paddle_libs=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')/paddle/libs
export LD_LIBRARY_PATH=$paddle_libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# Python is not built with the sanitizer, so its runtime has to load first, and C++'s with it for
# exceptions to work. Leak reports would be Python's and Paddle's own.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0 \
    UBSAN_OPTIONS=print_stacktrace=1 PYTHONPATH="$build" ORT_DISABLE_TELEMETRY=1 \
    python -m pytest --capture=sys "$@"
