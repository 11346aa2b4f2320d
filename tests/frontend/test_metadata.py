"""`metadata`, a recogniser's characters, and `copy_config`."""

import onnx_ir as ir
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import p2o_ext
from onnxbase import metadata_of, open_session
from p2o_ext.options import Options
from p2o_ext.write.metadata import record_texts


def config_of(listed):
    return yaml.dump({"PostProcess": {"character_dict": listed}}, allow_unicode=True)


def characters(program):
    model = ir.Model(ir.Graph([], [], nodes=[]), ir_version=8)
    warnings = record_texts(model, program, Options())
    return model.metadata_props.get("character"), warnings


@pytest.fixture
def model(copy_model):
    folder = copy_model(stem="inference")
    (folder / "inference.yml").write_text(config_of(["a", "中", " ", "'"]), "utf-8")
    return folder


def test_texts_and_characters_reach_the_runtime(model):
    result = p2o_ext.export(model, 11, metadata={"licence": "两行\nof text"})

    stored = open_session(result.path).get_modelmeta().custom_metadata_map
    assert (stored["licence"], stored["character"]) == ("两行\nof text", "a\n中\n \n'")


def test_the_user_s_characters_win(run, model, file, tmp_path):
    (tmp_path / "keys.txt").write_bytes("x\r\n文\r\n".encode("utf-8-sig"))

    run("export", model, "-o", file, "--metadata", f"character=@{tmp_path / 'keys.txt'}", "a=b=c")

    assert metadata_of(file).items() >= {"character": "x\n文\n", "a": "b=c"}.items()


@pytest.mark.parametrize(
    "bad", [{"a": 1}, {"": "a"}, {"a": "\ud800"}, {"p2o_ext.options": ""}, "a"]
)
def test_metadata_that_cannot_be_stored_is_refused(model, bad):
    with pytest.raises(p2o_ext.ExportError, match="metadata"):
        p2o_ext.export(model, metadata=bad)


def test_characters_that_yaml_could_take_for_other_things_stay_text(model):
    (model / "inference.yml").write_text("PostProcess: {character_dict: [0, ~, =, no, 010]}")
    assert characters(model / "inference.json") == ("0\n~\n=\nno\n010", [])


@given(st.lists(st.characters(codec="utf-8") | st.sampled_from("\n\x85\u2028#-"), min_size=1))
def test_characters_keep_their_positions_or_are_left_out_with_a_warning(tmp_path_factory, listed):
    folder = tmp_path_factory.mktemp("config")
    config = yaml.dump({"PostProcess": {"character_dict": listed}})
    (folder / "inference.yml").write_text(config)

    text, warnings = characters(folder / "inference.json")

    if all(item.splitlines() == [item] for item in listed):
        assert (text.splitlines(), warnings) == (listed, [])
    else:
        assert (text, len(warnings)) == (None, 1)


def test_a_damaged_config_is_warned_of_and_another_model_s_is_not_read(model, copy_model):
    copy_model(stem="other")
    assert "character" not in metadata_of(p2o_ext.export(model / "other", 11))

    (model / "inference.yml").write_text("character_dict: [")
    [warning] = p2o_ext.export(model / "inference", 11).warnings
    assert "No characters were taken" in warning


def test_the_config_is_copied_only_with_a_model(run, model, file):
    assert run("export", model, "-o", file, "--copy-config", "--input-names", "a", "b")[0] == 1
    assert not file.parent.exists()

    assert run("export", model, "-o", file, "--copy-config")[0] == 0

    assert sorted(x.name for x in file.parent.iterdir()) == ["inference.yml", "model.onnx"]
    assert file.with_name("inference.yml").read_bytes() == (model / "inference.yml").read_bytes()
    assert p2o_ext.export(model, copy_config=True).path.parent == model


def test_a_config_that_is_missing_or_another_model_s_stops_the_export(model, copy_model, file):
    other = copy_model(folder="other")
    with pytest.raises(p2o_ext.ExportError, match=r"finds no inference\.yml"):
        p2o_ext.export(other, copy_config=True)

    (other / "inference.yml").write_text("Global: {}")
    p2o_ext.export(other, save_file=file, copy_config=True)
    with pytest.raises(p2o_ext.ExportError, match="another model's"):
        p2o_ext.export(model, save_file=file.with_name("second.onnx"), copy_config=True)


def test_export_all_gives_each_config_a_folder(copy_model, tmp_path):
    for name in ("det", "rec"):
        (copy_model(folder=f"all/{name}", stem="inference") / "infer_cfg.yml").write_text(name)

    results = p2o_ext.export_all(tmp_path / "all", save_dir=tmp_path / "out", copy_config=True)

    for name in ("det", "rec"):
        assert results[name].path == tmp_path / "out" / name / "inference.onnx"
        assert (tmp_path / "out" / name / "infer_cfg.yml").read_text() == name
