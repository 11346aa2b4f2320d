"""Look up what one version of one runtime accepts."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from p2o_ext.errors import OptionError, quoted

#: "rank", "constant" or an attribute's name -> what is allowed. profiles.toml explains them.
Forms = Mapping[str, Sequence[int | str]]
Version = tuple[int, ...]

_NAME = re.compile(r"([a-z]+)(?:-([0-9]{1,9}(?:\.[0-9]{1,9})*))?")


@dataclass(frozen=True)
class Profile:
    name: str
    opsets: range
    lacks: frozenset[str]
    slow: frozenset[str]
    only: Mapping[str, Forms]


@functools.cache
def runtimes() -> dict[str, list[dict[str, Any]]]:
    """Each runtime's releases, oldest first."""
    return tomllib.loads(resources.files(__package__).joinpath("profiles.toml").read_text())


def find_profile(name: str) -> Profile:
    """`name` is a runtime, with or without "-" and a version. Without, the newest is meant."""
    parts = _NAME.fullmatch(name.lower()) if isinstance(name, str) else None
    if not parts or parts[1] not in runtimes():
        raise OptionError(
            f"target {quoted(name)} is not known. Choose from {', '.join(runtimes())}; "
            "a version may follow, as in 'onnxruntime-1.16.3'."
        )
    releases = runtimes()[parts[1]]
    if parts[2]:
        oldest = releases[0]["since"]
        releases = [entry for entry in releases if _version(entry["since"]) <= _version(parts[2])]
        if not releases:
            raise OptionError(
                f"target {quoted(name)} is older than any profile: choose {parts[1]}-{oldest} or "
                "later, or rule out ops with `without`."
            )
    lacks: set[str] = set()
    only: dict[str, Forms] = {}
    latest: dict[str, Any] = {}
    for release in releases:
        lacks.update(release.get("lacks", "").split())
        lacks.difference_update(release.get("gains", "").split())
        only.update(release.get("only", {}))
        latest.update(release)
    lowest, highest = latest["opsets"]
    slow = frozenset(latest.get("slow", "").split())
    return Profile(parts[0], range(lowest, highest + 1), frozenset(lacks), slow, only)


def _version(text: str) -> Version:
    numbers = tuple(map(int, text.split(".")))
    return (*numbers, 0, 0)[:3]
