"""Look up what one version of one runtime accepts.

profiles/<runtime>.toml lists releases, oldest first. A release holds from its version `since` to
the next, and keeps what baseline.toml and the releases before it say, but for what it changes:

    opsets             the lowest and highest that it loads
    tuning             "cpu" or another of tunings.py
    lacks              op types that it cannot run; `gains` takes some off that list
    lacks_from.<N>     op types that it cannot run from opset N on; replaces all earlier entries
    has                in place of `lacks`: the only op types that it runs
    slow               op types that a decomposition beats
    quirks             names from quirks.py; "name:Op" for one that touches only that op;
                       `mends` takes some off that list
    no_kernel.<dtype>  op types that it cannot run on that dtype; "Op<12" only below opset 12
    only.<Op>          the forms of an op that it runs: the `rank` of the first input, the positions
                       of inputs that must be `constant`, the allowed values of attributes, and
                       TopK's `most_k`
    never.<Op>         forms that it does not run, as forms.py names them; `any` is all ops
    on_device          the only op types that its accelerator runs; "Op<19" only below opset 19
    on_host.<dtype>    those of them that run on the CPU for that dtype
    no_inputs          dtypes that it takes no input of
    afresh             true for a rewrite, which keeps nothing of the releases before it
"""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import onnx
from onnx_ir import DataType

from p2o_ext.errors import OptionError, quoted
from p2o_ext.options import HIGHEST_OPSET, LOWEST_OPSET
from p2o_ext.targets.forms import FORMS
from p2o_ext.targets.quirks import QUIRKS
from p2o_ext.targets.tunings import TUNINGS, Tuning

#: A key of a release's `only.<Op>` -> what is allowed.
Allowed = Mapping[str, Sequence[int | str]]
Release = Mapping[str, Any]
Version = tuple[int, ...]

_NAME = re.compile(r"([a-z_]+)(?:-([0-9]{1,9}(?:\.[0-9]{1,9})*))?")
_NEVER = 10**6
_OP_LISTS = ("gains", "has", "lacks", "on_device", "slow")
_BY_DTYPE = ("no_kernel", "on_host")
_OTHER_KEYS = "afresh lacks_from mends never no_inputs only opsets quirks since tuning".split()


@dataclass(frozen=True)
class Profile:
    name: str
    opsets: range
    tuning: Tuning
    lacks: frozenset[str]
    #: An op -> the opset from which it has no kernel.
    lacks_from: Mapping[str, int]
    slow: frozenset[str]
    quirks: frozenset[str]
    #: An op and a dtype -> the lowest opset at which there is a kernel. Absent: at any.
    kernel_from: Mapping[tuple[str, DataType], int]
    only: Mapping[str, Allowed]
    never: Mapping[str, Sequence[str]]
    #: The dtypes that a model's inputs may not have.
    no_inputs: frozenset[str]
    #: An op type -> the opset from which it falls back to the CPU. Empty if nothing does.
    on_device_below: Mapping[str, int]
    on_host: frozenset[tuple[str, DataType]]


def runtimes() -> list[str]:
    files = resources.files(__package__).joinpath("profiles").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


@functools.cache
def _read(file: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(file).read_text(encoding="utf-8"))


@functools.cache
def releases_of(runtime: str) -> Sequence[Release]:
    releases: Sequence[Release] = _read(f"profiles/{runtime}.toml")["release"]
    check_releases(runtime, releases)
    return releases


def check_releases(runtime: str, releases: Sequence[Release]) -> None:
    """A misspelt name would rule out nothing, and the files would be wrong in that runtime."""
    versions = [_version(release["since"]) for release in releases]
    if versions != sorted(set(versions)):
        raise ValueError(f"The releases in the profile of {runtime} must be in rising order.")
    earlier: set[str] = set()
    for release in (_read("baseline.toml"), *releases):
        for kind, name in _unknown_names(release, earlier):
            since = release.get("since", "baseline")
            raise ValueError(f"The profile of {runtime} {since} has an unknown {kind}: {name!r}.")
        earlier.update(release.get("lacks", "").split(), release.get("quirks", "").split())


def _unknown_names(release: Release, earlier: set[str]) -> Iterator[tuple[str, str]]:
    def words(*keys: str) -> list[str]:
        return [word for key in keys for word in release.get(key, "").split()]

    def unknown(kind: str, names: Iterable[str], known: Container[str]) -> list[tuple[str, str]]:
        return [(kind, name) for name in names if name not in known]

    never, quirks = release.get("never", {}), [word.partition(":") for word in words("quirks")]
    # The installed onnx does not know the ops of later opsets.
    lost = [ops for at, ops in release.get("lacks_from", {}).items() if int(at) <= HIGHEST_OPSET]
    typed = [ops for key in _BY_DTYPE for ops in release.get(key, {}).values()]
    ops = [*_below(" ".join([*lost, *typed, *words(*_OP_LISTS)])), *release.get("only", ())]
    ops += [*(never.keys() - {"any"}), *(op for _, _, op in quirks if op)]
    dtypes = [*words("no_inputs"), *(name for key in _BY_DTYPE for name in release.get(key, ()))]
    yield from unknown("key", release, (*_OP_LISTS, *_BY_DTYPE, *_OTHER_KEYS))
    yield from (("op", op) for op in ops if not onnx.defs.has(op))
    yield from unknown("quirk", (name for name, _, _ in quirks), QUIRKS)
    yield from unknown("form", " ".join(never.values()).split(), FORMS)
    yield from unknown("tuning", words("tuning"), TUNINGS)
    yield from unknown("dtype", dtypes, np.sctypeDict)
    yield from unknown("gap to take off", words("gains", "mends"), earlier)


@functools.lru_cache(maxsize=64)
def find_profile(name: str | None) -> Profile:
    """`name` is a runtime, with or without "-" and a version. Without, the newest is meant."""
    if name is None:
        return _merged("onnxruntime", [])
    parts = _NAME.fullmatch(str(name).lower())
    if not parts or parts[1] not in runtimes():
        raise OptionError(
            f"target {quoted(name)} is not known. Choose from {', '.join(runtimes())}; "
            "a version may follow, as in 'onnxruntime-1.16.3'."
        )
    releases = releases_of(parts[1])
    if parts[2]:
        oldest = releases[0]["since"]
        releases = [entry for entry in releases if _version(entry["since"]) <= _version(parts[2])]
        if not releases:
            raise OptionError(
                f"target {quoted(name)} is older than any profile: choose {parts[1]}-{oldest} or "
                "later, or rule out ops with `without`."
            )
    return _merged(parts[0], releases)


def _merged(name: str, releases: Sequence[Release]) -> Profile:
    lacks: set[str] = set()
    quirks: set[str] = set()
    kernel_from: dict[tuple[str, DataType], int] = {}
    only: dict[str, Allowed] = {}
    never: dict[str, list[str]] = {}
    latest: dict[str, Any] = {"opsets": (LOWEST_OPSET, HIGHEST_OPSET), "tuning": "cpu"}
    fresh = max((i for i, release in enumerate(releases) if release.get("afresh")), default=0)
    for release in (_read("baseline.toml"), *releases[fresh:]):
        if "has" in release:
            lacks = {op.name for op in onnx.defs.get_all_schemas()} - set(release["has"].split())
        lacks.update(release.get("lacks", "").split())
        lacks.difference_update(release.get("gains", "").split())
        quirks.update(release.get("quirks", "").split())
        quirks.difference_update(release.get("mends", "").split())
        kernel_from.update(_by_dtype(release.get("no_kernel", {})))
        only.update(release.get("only", {}))
        never.update({op: names.split() for op, names in release.get("never", {}).items()})
        latest.update(release)
    lowest, highest = latest["opsets"]
    return Profile(
        name,
        range(lowest, min(highest, HIGHEST_OPSET) + 1),
        TUNINGS[latest["tuning"]],
        frozenset(lacks),
        {op: int(opset) for opset, ops in latest["lacks_from"].items() for op in ops.split()},
        frozenset(latest.get("slow", "").split()),
        frozenset(quirks),
        kernel_from,
        only,
        never,
        frozenset(latest.get("no_inputs", "").split()),
        _below(latest.get("on_device", "")),
        frozenset(_by_dtype(latest.get("on_host", {}))),
    )


def _below(ops: str) -> dict[str, int]:
    entries = (entry.partition("<") for entry in ops.split())
    return {op: int(opset or _NEVER) for op, _, opset in entries}


def _by_dtype(lists: Mapping[str, str]) -> dict[tuple[str, DataType], int]:
    return {
        (op, DataType.from_numpy(np.dtype(dtype))): opset
        for dtype, ops in lists.items()
        for op, opset in _below(ops).items()
    }


def _version(text: str) -> Version:
    numbers = tuple(map(int, text.split(".")))
    return (*numbers, 0, 0)[:3]
