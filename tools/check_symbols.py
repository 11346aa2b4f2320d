"""Fail if a symbol of namespace p2o has two definitions among some object files.

The linker reports only two plain definitions. If one is inline, it keeps the other without a word.
Compile with -O0, so that inline functions leave a symbol. Two inline definitions look like copies
of one, and are not found.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

_OURS = re.compile(r"(.+): ?[0-9a-f]+ (\w) (_ZNK?3p2o\S+)")
_INLINE_KINDS = "uVW"


class Definition(NamedTuple):
    file: str
    kind: str


def definitions(nm: str, objects: list[str]) -> dict[str, list[Definition]]:
    flags = ["--print-file-name", "--defined-only", "--extern-only"]
    listing = subprocess.run([nm, *flags, *objects], capture_output=True, text=True, check=True)
    found = defaultdict(list)
    for line in listing.stdout.splitlines():
        if "3p2o" in line and (parts := _OURS.fullmatch(line)):
            found[parts[3]].append(Definition(*parts.group(1, 2)))
    return found


def clash(copies: list[Definition]) -> bool:
    has_plain = any(copy.kind not in _INLINE_KINDS for copy in copies)
    return len(copies) > 1 and has_plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nm", default="nm")
    parser.add_argument("objects", nargs="+")
    args = parser.parse_args()
    found = definitions(args.nm, args.objects)
    if not found:
        sys.exit(f"{args.nm} lists no symbol of namespace p2o, so nothing was checked.")
    if faults := [
        f"{symbol} has two definitions, in {', '.join(copy.file for copy in copies)}"
        for symbol, copies in found.items()
        if clash(copies)
    ]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
