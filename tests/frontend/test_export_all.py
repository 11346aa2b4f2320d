import pytest

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results


@pytest.fixture
def root(copy_model, tmp_path):
    copy_model(folder="all/ocr/det", stem="inference")
    copy_model("2.6", "all/pair", "a")
    copy_model("3.3", "all/pair", "b")
    copy_model("3.0", "all", "top")
    (copy_model(folder="all/broken") / "model.json").write_text("")
    (tmp_path / "all" / "ocr" / "loop").symlink_to(tmp_path / "all")
    return tmp_path / "all"


def test_every_model_is_exported_and_a_failure_stops_nothing(root, tmp_path):
    per_model = {"pair/a": {"opset": 11, "output_names": ["map", "logits"]}}

    results = p2o_ext.export_all(
        root, 13, save_dir=tmp_path / "onnx", per_model=per_model, input_names=["x"]
    )

    assert list(results) == ["broken", "ocr/det", "pair/a", "pair/b", "top"]
    assert isinstance(results.pop("broken"), p2o_ext.ExportError)
    assert [result.opset for result in results.values()] == [13, 11, 13, 13]
    assert {result.inputs[0].name for result in results.values()} == {"x"}
    assert [output.name for output in results["pair/a"].outputs] == ["map", "logits"]
    assert set((tmp_path / "onnx").rglob("*.*")) == {
        tmp_path / f"onnx/{name}.onnx" for name in results
    }


def test_by_default_each_is_saved_beside_its_model(root):
    results = p2o_ext.export_all(root)

    assert results["ocr/det"].path == root / "ocr/det/inference.onnx"
    assert_matches_saved_results(results["pair/a"].path, DATA / "paddle_2.6")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_model": {"det": {}}}, "Choose from 'broken', 'ocr/det'"),
        ({"per_model": {"top": {"half": True}}}, "The options are opset, save_file"),
        ({"save_file": "one.onnx"}, "cannot share a save_file"),
    ],
)
def test_wrong_options_are_refused_before_any_export(root, options, message):
    with pytest.raises(p2o_ext.ExportError, match=message):
        p2o_ext.export_all(root, **options)

    assert not list(root.glob("*.onnx"))


def test_a_folder_without_models_is_refused(tmp_path):
    with pytest.raises(p2o_ext.ExportError, match="no Paddle model under"):
        p2o_ext.export_all(tmp_path)
