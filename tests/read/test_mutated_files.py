"""A mutated file gives a valid export or a refusal, and never shows a bug of ours."""

import json
import shutil

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import p2o_ext
from onnxbase import DATA
from p2o_ext.errors import InternalError

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    7,
    2**31,
    2**70,
    -(2**63),
    0.5,
    "",
    "1.relu",
    "\ud800",
    [],
    [0],
    {},
]


def export_or_refuse(folder):
    file = folder / "out.onnx"
    file.unlink(missing_ok=True)
    try:
        p2o_ext.export(folder, 11, save_file=file)
    except InternalError:
        raise
    except p2o_ext.ExportError:
        assert not file.exists()
    else:
        onnx.checker.check_model(file, full_check=True)


def places(node):
    """Each (container, key) of a JSON document, but for those that the reader never looks at."""
    for key in node if isinstance(node, dict) else range(len(node)):
        if key not in ("OA", "DA", "QA"):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])


@pytest.mark.parametrize(
    ("case", "name", "examples"),
    [
        ("paddle_3.3", "model.json", 60),
        ("paddle_3.3", "model.pdiparams", 60),
        ("control_flow.fill_list.legacy", "model.pdmodel", 25),
    ],
)
def test_changed_bytes(tmp_path, case, name, examples):
    folder = shutil.copytree(DATA / case, tmp_path / "model")
    original = (folder / name).read_bytes()

    @settings(max_examples=examples)
    @given(st.randoms(use_true_random=False), st.binary(max_size=4), st.integers(0, 4))
    def check(random, inserted, removed):
        at = random.randrange(len(original))
        (folder / name).write_bytes(original[:at] + inserted + original[at + removed :])
        export_or_refuse(folder)

    check()


@pytest.mark.parametrize("case", ["paddle_3.3", "control_flow.fill_list.pir"])
def test_changed_fields(tmp_path, case):
    folder = shutil.copytree(DATA / case, tmp_path / "model")
    original = (folder / "model.json").read_text()

    @settings(max_examples=100)
    @given(st.integers(0, 2**32), st.sampled_from([*ODD_VALUES, "delete"]))
    def check(choice, value):
        document = json.loads(original)
        candidates = list(places(document))
        container, key = candidates[choice % len(candidates)]
        container[key] = value
        if value == "delete":
            del container[key]
        (folder / "model.json").write_text(json.dumps(document))
        export_or_refuse(folder)

    check()
