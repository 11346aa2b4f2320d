#!/usr/bin/env bash
# From Linux on x86-64, compile the mappers for other platforms, with warnings as errors:
#   tools/check_platforms.sh [--run] [windows] [arm]
# That only looks for errors. With --run, the module is built and linked, gets that platform's own
# Python and wheels, and exports models under Wine or QEMU.
# Needs uv, micromamba and pybind11, and Debian's g++-mingw-w64-x86-64-posix and
# g++-aarch64-linux-gnu. --run also needs wine and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${PLATFORMS_FOLDER:-$(mktemp -d)}
[[ -v PLATFORMS_FOLDER ]] || trap 'rm -rf "$work"' EXIT
export ORT_DISABLE_TELEMETRY=1
run=false stop=-fsyntax-only
[[ ${1-} == --run ]] && run=true stop=-c && shift
(($#)) || set -- windows arm

# compile COMPILER PYTHON_HEADERS [FLAG ...] leaves the objects in $out/objects.
compile() {
    local flags=(-std=c++17 -O0 -Wall -Wextra -Werror -I "$out/objects" -I "$PWD/mappers"
        -isystem "$2" -isystem "$(python -c 'import pybind11; print(pybind11.get_include())')" "${@:3}")
    mkdir -p "$out/objects"
    echo '#include "core/mapper.h"' >"$out/objects/common.h"
    "$1" "${flags[@]}" -x c++-header "$out/objects/common.h"
    for family in "$PWD"/mappers/*/; do
        mkdir -p "$out/objects/$(basename "$family")"
        (cd "$_" && ls "$family"*.cc | xargs -P "$(nproc)" -n 1 "$1" "${flags[@]}" -include common.h "$stop")
    done
}

get_python() {
    [[ -d $out/python ]] ||
        micromamba create --quiet --yes --prefix "$out/python" --platform "$1" --channel conda-forge \
            "${@:2}" python=3.11
}

# install WHEEL_PLATFORM MODULE [REQUIREMENT ...] puts the package and its dependencies in $out/site.
install() {
    uv pip install --quiet --target "$out/site" --python-platform "$1" --python-version 3.11 \
        --only-binary :all: --requirements pyproject.toml "${@:3}"
    cp -r python/p2o_ext "$out/site"
    cp "$2" "$out/site/p2o_ext"
}

# Under Wine, Python takes only pipes as its standard streams.
in_wine() {
    true | LANG=C.UTF-8 WINEPREFIX=$out/wine WINEDEBUG=-all PYTHONPATH=$out/site \
        wine "$out/python/python.exe" "$@" 2>&1 | cat
}

windows() {
    local compiler=x86_64-w64-mingw32-g++-posix
    if $run; then get_python win-64; else get_python win-64 --no-deps; fi
    compile $compiler "$out/python/include" -Wa,-mbig-obj
    $run || return 0
    $compiler -shared -static -s "$out"/objects/*/*.o "$out/python/python311.dll" -o "$out/_core.pyd"
    # Wine 8 lacks functions that the newest NumPy and safetensors call.
    echo 'safetensors==0.4.3' >"$out/overrides.txt"
    install x86_64-pc-windows-msvc "$out/_core.pyd" 'numpy<2' paddlepaddle setuptools \
        --overrides "$out/overrides.txt"
    in_wine .github/check_wheel.py tests/data
    in_wine -m p2o_ext export tests/data/paddle_3.3 --opset 11 -o "$out/模型.onnx" --verify
}

arm() {
    local compiler=aarch64-linux-gnu-g++
    if $run; then get_python linux-aarch64; else get_python linux-aarch64 --no-deps; fi
    compile $compiler "$out/python/include/python3.11" -fPIC -fvisibility=hidden
    $run || return 0
    $compiler -shared -s "$out"/objects/*/*.o -o "$out/_core.so"
    install aarch64-manylinux_2_28 "$out/_core.so"
    # onnxruntime crashes if /proc/cpuinfo describes another kind of processor.
    mkdir -p "$out/root/proc" && ln -sfn /usr/aarch64-linux-gnu/lib "$out/root/lib"
    for ((core = 0; core < $(nproc --all); core++)); do
        printf '%s\n' "processor : $core" 'CPU implementer : 0x41' 'CPU architecture: 8' \
            'CPU variant : 0x0' 'CPU part : 0xd08' 'CPU revision : 3' ''
    done >"$out/root/proc/cpuinfo"
    PYTHONPATH=$out/site qemu-aarch64 -cpu cortex-a72 -L "$out/root" "$out/python/bin/python3.11" \
        .github/check_wheel.py tests/data
}

for platform in "$@"; do
    out=$work/$platform
    "$platform"
    echo "$platform: passed"
done
