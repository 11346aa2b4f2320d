"""What is not a whole model is refused, with the file, the cause and the remedy."""

import json
import pickle
import re
import shutil
import struct
import tracemalloc

import pytest

import p2o_ext
from p2o_ext import limits

both_formats = pytest.mark.parametrize(
    ("version", "program"), [("2.6", "model.pdmodel"), ("3.3", "model.json")]
)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.fixture
def refused(tmp_path):
    """Checks the message, and that an earlier output is untouched."""
    earlier = tmp_path / "out" / "earlier.onnx"
    earlier.parent.mkdir()
    earlier.write_bytes(b"earlier")

    def check(model, pattern, **options):
        with pytest.raises(p2o_ext.ExportError, match=pattern) as caught:
            p2o_ext.export(model, **{"save_file": earlier, **options})
        assert list(earlier.parent.iterdir()) == [earlier]
        assert earlier.read_bytes() == b"earlier"
        return str(caught.value)

    return check


def edit(file, change):
    file.write_bytes(change(file.read_bytes()))


def edit_json(folder, change):
    document = json.loads((folder / "model.json").read_text())
    change(document, document["program"]["regions"][0]["blocks"][0]["ops"])
    (folder / "model.json").write_text(json.dumps(document))


@both_formats
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-1], "is truncated"),
        (lambda data: data[:10], "is truncated"),
        (lambda data: data + b"\0", "is too long"),
        (lambda data: data * 2, "is too long"),
        (lambda data: b"", "is empty"),
        (lambda data: b"\1" + data[1:], "is damaged"),
        (lambda data: LFS_POINTER, "is a Git LFS pointer.*git lfs pull"),
        (lambda data: pickle.dumps({"w": 1}), "is a training checkpoint"),
        # The first filter as [4, 3, 9, 1], which has as many bytes as its [4, 3, 3, 3].
        (lambda data: data.replace(b"\x10\3" * 3, b"\x10\3\x10\x09\x10\1", 1), r".*\[4, 3, 9, 1\]"),
    ],
)
def test_bad_weights(copy_model, refused, version, program, change, cause):
    folder = copy_model(version)
    edit(folder / "model.pdiparams", change)

    refused(folder, f"model.pdiparams {cause}")


@both_formats
def test_missing_or_ambiguous_weights(copy_model, refused, version, program):
    folder = copy_model(version)
    refused(folder, "nowhere.pdiparams is missing", params_file=folder / "nowhere.pdiparams")
    first = (folder / "model.pdiparams").rename(folder / "a.pdiparams")
    second = shutil.copyfile(first, folder / "b.pdiparams")
    refused(folder, "'a.pdiparams', 'b.pdiparams'. Choose one with params_file")
    second.unlink()
    shutil.copyfile(folder / program, folder / program.replace("model.", "a."))
    refused(folder / program, f"weights of .*{program} are missing")  # Those are another model's.


@both_formats
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[: len(data) // 2], "is damaged or truncated.*save the model again"),
        (lambda data: LFS_POINTER, "is a Git LFS pointer"),
        (lambda data: b"<!DOCTYPE html><html>", "is a web page"),
    ],
)
def test_bad_programs(copy_model, refused, version, program, change, cause):
    folder = copy_model(version)
    edit(folder / program, change)

    refused(folder, f"{program} {cause}")


class Tripwire:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return self.file.touch, ()


def test_a_checkpoint_is_never_unpickled(tmp_path, copy_model, refused):
    (tmp_path / "run").mkdir()
    checkpoint = tmp_path / "run" / "best.pdparams"
    checkpoint.write_bytes(pickle.dumps(Tripwire(tmp_path / "unpickled")))

    for given in (checkpoint, checkpoint.parent, checkpoint.with_suffix("")):
        refused(given, "best.pdparams is a training checkpoint.*paddle.jit.save")
    refused(copy_model(), "training checkpoint", params_file=checkpoint)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive(tmp_path, copy_model, refused, kind):
    archive = shutil.make_archive(tmp_path / "download" / "det", kind, copy_model())

    for given in (archive, tmp_path / "download"):
        refused(given, "is an archive. Unpack it")
    refused(shutil.move(archive, tmp_path / "det.bin"), "is an archive")


def test_an_onnx_file(copy_model, refused):
    file = p2o_ext.export(copy_model()).path

    refused(file, "is an ONNX model already")
    refused(file.rename(file.with_name("renamed.pdmodel")), "is an ONNX model already")


def test_several_models_or_none(tmp_path, copy_model, refused):
    copy_model("2.6", stem="rec")
    refused(copy_model(stem="det"), "several models: 'det.json', 'rec.pdmodel'.*export_all")
    refused(tmp_path, "its folders 'model' do")
    refused(tmp_path / "nowhere", "nowhere does not exist")
    (tmp_path / "empty").mkdir()
    refused(tmp_path / "empty", "holds no Paddle model")


def test_a_link_whose_file_is_gone(copy_model, refused):
    weights = copy_model() / "model.pdiparams"
    weights.unlink()
    weights.symlink_to("blob")

    refused(weights.parent, "model.pdiparams cannot be used: No such file")


def test_a_newer_pir_version(copy_model, refused):
    folder = copy_model()
    edit_json(folder, lambda document, ops: document["base_code"].update(version=5))

    refused(folder, "PIR version 5, and the newest known is 4.*Upgrade")


def test_a_save_file_that_is_an_input(tmp_path, copy_model, refused):
    folder = copy_model()
    before = {file: file.read_bytes() for file in folder.iterdir()}
    (tmp_path / "link.onnx").symlink_to(folder / "model.pdiparams")

    for file in (*before, tmp_path / "link.onnx"):
        refused(folder, "one of the model's input files", save_file=file)
    refused(folder, "is a folder or a device", save_file=folder)
    refused(folder, "cannot be written", save_file=folder / "model.json" / "m.onnx")
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_a_header_that_claims_a_huge_tensor_allocates_nothing(copy_model, refused):
    folder = copy_model()
    description = b"\x08\x05\x10\x80\x80\x80\x80\x80\x01"  # float32 [2^35]
    header = struct.pack("<IQIi", 0, 0, 0, len(description)) + description
    (folder / "model.pdiparams").write_bytes(header + bytes(64))

    tracemalloc.start()
    refused(folder, "is truncated")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


def nest(depth):
    def change(document, ops):
        blocks = [{"ops": []}]
        for _ in range(depth):
            blocks = [
                {"ops": [{"#": "1.x", "A": [], "I": [], "O": [], "regions": [{"blocks": blocks}]}]}
            ]
        ops += blocks[0]["ops"]

    return change


def test_the_limits(copy_model, refused, monkeypatch):
    folder = copy_model()
    with monkeypatch.context() as patch:
        patch.setattr(limits, "OPS", 20)
        refused(folder, "more ops than the limit of 20")
    with monkeypatch.context() as patch:
        patch.setattr(limits, "ONNX_NODES", 20)
        refused(folder, "limit of 20 nodes", opset=11)
    edit_json(folder, nest(limits.NESTING + 1))
    refused(folder, "nests deeper than the limit")
    (folder / "model.json").write_text('{"base_code":' + "[" * 10**6)
    refused(folder, "nests deeper than the limit")
    with (folder / "model.json").open("r+b") as file:
        file.truncate(limits.PROGRAM_BYTES + 1)
    refused(folder, "the limit for a program")


def test_names_from_the_model_stay_text(tmp_path, copy_model, refused):
    folder = copy_model()
    hostile = json.dumps("../../%s%n{0}\x1b]0;title\x07\n")[1:-1].encode()
    edit(folder / "model.json", lambda data: data.replace(b"/Conv2D/", b"/" + hostile))
    edit(folder / "model.json", lambda data: data.replace(b"linear_0.w_0", b"linear_0.w" + hostile))
    before = set(tmp_path.rglob("*"))

    written = p2o_ext.export(folder).path
    assert set(tmp_path.rglob("*")) == {*before, written}

    edit(folder / "model.json", lambda data: data.replace(b'"1.conv2d"', b'"3.' + hostile + b'"'))
    message = refused(folder, re.escape(r"../../%s%n{0}\x1b]0;title\x07\n"))
    assert all(line.isprintable() for line in message.splitlines())
