"""Run every command and code sample of the README and the manual, in a copy of the repository.

    python tools/check_docs.py [--run-by FILE] [PAGE ...]

A block of bash or Python is run, and C++ is compiled. The Python blocks of a page form one program.
A comment on the line before a block changes that:

    <!-- save as FILE -->     the block is written to FILE, for the commands after it
    <!-- run by FILE -->      that test or script runs it, since it installs packages or is slow

With --run-by, the blocks that name FILE are printed, for that script to run.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
#: Its command builds the models that the other pages use.
FIRST_PAGE = ROOT / "docs" / "index.md"
_BLOCK = re.compile(r"^(?:<!-- (save as|run by) (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
_SHOWN_ONLY = ("text", "yaml", "toml", "json")


class Block(NamedTuple):
    directive: str
    file: str
    language: str
    code: str


def blocks_of(page: Path) -> list[Block]:
    return [Block(*parts) for parts in _BLOCK.findall(page.read_text("utf-8"))]


def _commands(page: Path, folder: Path) -> Iterator[list[str]]:
    program = ""
    for block in blocks_of(page):
        if block.directive == "run by":
            if not (ROOT / block.file).is_file():
                raise ValueError(f"{page} names {block.file}, which does not exist.")
        elif block.directive == "save as":
            (folder / block.file).write_text(block.code, "utf-8")
        elif block.language == "bash":
            yield ["bash", "-euo", "pipefail", "-c", block.code]
        elif block.language == "python":
            program += block.code
        elif block.language == "cpp":
            (folder / "sample.cc").write_text(block.code, "utf-8")
            yield ["c++", "-std=c++17", "-fsyntax-only", f"-I{ROOT / 'mappers'}", "sample.cc"]
        elif block.language not in _SHOWN_ONLY:
            raise ValueError(f"{page} has a block of the unknown language {block.language!r}.")
    if program:  # From a file, as Paddle reads the source of a function that it traces.
        (folder / "sample.py").write_text(program, "utf-8")
        yield [sys.executable, "sample.py"]


def check(page: Path, folder: Path) -> bool:
    start, path = (
        time.monotonic(),
        os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    )
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "PATH": path}
    for command in _commands(page, folder):
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            print(f"FAILED {page.name}: {command[-1]}\n{done.stdout[-2000:]}{done.stderr[-3000:]}")
            return False
    print(f"{page.name}: passed in {time.monotonic() - start:.0f} s", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--run-by", metavar="FILE")
    parser.add_argument("pages", nargs="*", type=Path)
    args = parser.parse_args()
    pages = args.pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if args.run_by:
        blocks = (block for page in pages for block in blocks_of(page))
        print("".join(block.code for block in blocks if block.file == args.run_by))
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        first = Path(scratch, "first")
        for part in ("tools", "tests"):
            shutil.copytree(ROOT / part, first / part)
        shutil.copy(ROOT / "pyproject.toml", first)
        if any(page.name != "README.md" for page in pages) and not check(FIRST_PAGE, first):
            return 1

        def check_in_own_copy(page: Path) -> bool:
            folder = shutil.copytree(first, Path(scratch, page.stem))
            try:
                return check(page, folder)
            finally:
                shutil.rmtree(folder)

        with ThreadPoolExecutor(2) as pool:
            others = [page for page in pages if page.resolve() != FIRST_PAGE]
            return int(not all(list(pool.map(check_in_own_copy, others))))


if __name__ == "__main__":
    sys.exit(main())
