"""Models as users have them give the bytes that a clean copy gives."""

import functools
import json
import os
import tempfile
from pathlib import Path

import paddle.nn.functional as F
import pytest

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results, normal
from p2o_ext.read import weights

both_formats = pytest.mark.parametrize("version", ["2.6", "3.3"])
PROGRAM = {"2.6": "model.pdmodel", "3.3": "model.json"}


@functools.cache
def clean_bytes(version):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "clean.onnx")
        return p2o_ext.export(DATA / f"paddle_{version}", 18, save_file=file).path.read_bytes()


def assert_exports_as_clean(model, version, **options):
    result = p2o_ext.export(model, 18, **options)
    assert result.path.read_bytes() == clean_bytes(version)
    return result


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize("version", ["2.6", "3.0", "3.1", "3.2", "3.3"])
def test_each_version_of_paddle(tmp_path, version, opset):
    case = DATA / f"paddle_{version}"
    assert_matches_saved_results(
        p2o_ext.export(case, opset, save_file=tmp_path / "m.onnx").path, case
    )


@both_formats
@pytest.mark.parametrize("stem", ["inference", "det.v1.2", "模型 é %s {0} [a]"])
def test_any_stem_as_folder_prefix_or_file(copy_model, version, stem):
    folder = copy_model(version, "my modèls", stem)
    program = folder / (stem + Path(PROGRAM[version]).suffix)

    for given in (folder, f"{folder}/", folder / stem, str(program), folder / f"{stem}.pdiparams"):
        assert assert_exports_as_clean(given, version).path == folder / f"{stem}.onnx"


@both_formats
def test_any_letter_case(copy_model, version):
    folder = copy_model(version)
    (folder / PROGRAM[version]).rename(folder / PROGRAM[version].upper())
    (folder / "model.pdiparams").rename(folder / "Model.PdiParams")

    assert assert_exports_as_clean(folder, version).warnings == ()
    assert_exports_as_clean(folder / "model", version)


@both_formats
def test_weights_under_another_stem(copy_model, tmp_path, version):
    folder = copy_model(version)
    (folder / "model.pdiparams").rename(folder / "best.pdiparams")

    [note] = assert_exports_as_clean(folder, version).warnings
    assert "took best.pdiparams" in note
    assert_exports_as_clean(folder, version, params_file="best.pdiparams")
    elsewhere = (folder / "best.pdiparams").rename(tmp_path / "weights.bin")
    assert_exports_as_clean(folder, version, params_file=elsewhere)


def test_paddle_1_folders(copy_model):
    folder = copy_model("2.6")
    (folder / "model.pdmodel").rename(folder / "__model__")
    combined = (folder / "model.pdiparams").rename(folder / "__params__")
    assert assert_exports_as_clean(folder, "2.6").path.name == "model.onnx"

    suffixes = {"batch_norm2d_0": "b0 w0 w1 w2", "conv2d_0": "b0 w0", "conv2d_1": "b0 w0"}
    suffixes |= dict.fromkeys(["deform_conv2d_0", "group_norm_0", "linear_0"], "b0 w0")
    names = [f"{layer}.{s[0]}_{s[1]}" for layer, each in suffixes.items() for s in each.split()]
    data, start = combined.read_bytes(), 0
    for name, weight in weights.index_file(combined, names).items():
        end = weight.offset + 4 * weight.size
        (folder / name).write_bytes(data[start:end])
        start = end
    combined.unlink()
    assert_exports_as_clean(folder, "2.6")

    (folder / "linear_0.w_0").unlink()
    with pytest.raises(p2o_ext.ExportError, match=r"missing, the first being 'linear_0\.w_0'"):
        p2o_ext.export(folder)


@pytest.mark.parametrize("legacy", [False, True])
def test_a_model_without_weights(op_case, rng, legacy):
    feed = [normal(rng, 3)]
    case = op_case(F.relu, feed, legacy=legacy)

    case.assert_matches_paddle(feed, opsets=[19])
    case.assert_matches_paddle(feed, opsets=[19], params_file=case.folder / "model.pdiparams")


@pytest.mark.parametrize("legacy", [False, True])
def test_float16_weights(op_case, rng, legacy):
    feed, weight = [normal(rng, 2, 300)], normal(rng, 300, 300, dtype="float16")
    case = op_case(lambda x, w: x @ w.astype("float32"), feed, weights={"w": weight}, legacy=legacy)

    case.assert_matches_paddle(feed, opsets=[7, 19])


@both_formats
def test_unrelated_files_beside_the_model(copy_model, version):
    folder = copy_model(version)
    (folder / "config.json").write_text('{"program": "detector"}')
    (folder / "labels.json").write_text("[1, 2")
    (folder / "inference.yml").write_text("mode: paddle")
    (folder / "best.pdparams").write_bytes(b"\x80\x04")
    (folder / "logs.json").mkdir()
    for name in ("._model.json", "._model.pdmodel", "._model.pdiparams"):
        (folder / name).write_bytes(b"\0\5\26\7")
    if version == "2.6":
        (folder / "model.json").write_text('{"name": "a model card"}')

    assert assert_exports_as_clean(folder, version).warnings == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_an_editor_saves_it(copy_model, encoding):
    program = copy_model() / "model.json"
    text = json.dumps(json.loads(program.read_text()), indent=2)
    program.write_text(f"{text}\n", encoding, newline="\r\n")

    assert_exports_as_clean(program.parent, "3.3")


def test_of_both_formats_the_newer_is_taken_and_said(copy_model):
    copy_model("2.6")
    folder = copy_model("3.3")

    [note] = assert_exports_as_clean(folder, "3.3").warnings
    assert "took model.json, not model.pdmodel" in note
    assert p2o_ext.export(folder / "model.pdmodel", 18).warnings == ()


@both_formats
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_links_into_a_cache(copy_model, tmp_path, version, link):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for number, file in enumerate(list(copy_model(version, "blobs").iterdir())):
        link(file.rename(file.with_name(f"{number:040x}")), snapshot / file.name)

    assert assert_exports_as_clean(snapshot, version).path == snapshot / "model.onnx"


@both_formats
def test_the_models_folder_is_only_read_and_output_folders_are_made(copy_model, tmp_path, version):
    folder = copy_model(version)
    folder.chmod(0o555)
    touched = folder.stat().st_mtime_ns

    assert_exports_as_clean(folder, version, save_file=str(tmp_path / "new" / "ü" / "m.onnx"))
    assert folder.stat().st_mtime_ns == touched


@both_formats
def test_relative_paths_follow_the_current_folder(copy_model, monkeypatch, version):
    clean_bytes(version)  # The worker is running before the folder changes.
    monkeypatch.chdir(copy_model(version))

    assert assert_exports_as_clean(".", version).path == Path("model.onnx")
