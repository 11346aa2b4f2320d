"""The build's check for a C++ symbol with two definitions, on planted ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[2] / "tools" / "check_symbols.py"
INLINE = "inline int Twice(int x) { return x + x; }"


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("c++"), reason="needs an ELF toolchain"
)
@pytest.mark.parametrize(
    ("second", "is_fault"),
    [
        (INLINE, False),
        ("int Twice(int x) { return x + x; }", True),
        ("namespace { int Twice(int x) { return -x; } }", False),
    ],
)
def test_a_second_definition_is_found(tmp_path, second, is_fault):
    for name, text in {"a": INLINE, "b": second}.items():
        source = f"namespace p2o {{ {text} int {name}() {{ return Twice(1); }} }}"
        (tmp_path / f"{name}.cc").write_text(source)
    subprocess.run(["c++", "-O0", "-c", "a.cc", "b.cc"], cwd=tmp_path, check=True)

    command = [sys.executable, TOOL, "a.o", "b.o"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert done.returncode == is_fault
    assert ("Twice" in done.stderr) == is_fault
