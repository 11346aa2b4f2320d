from pathlib import Path

import onnx
import paddle
import pytest

import p2o_ext
from onnxbase import assert_same, normal, open_session
from p2o_ext.write import serialize


@pytest.fixture
def feed(rng):
    return [normal(rng, 2, 300)]


@pytest.fixture
def new_case(op_case, rng, feed):
    """Models whose weights are large enough to stay on disk."""

    def graph(x, first, second):
        return paddle.matmul(x @ first, second.reshape([301, 300]).T.T, transpose_x=False) / 100

    return lambda: op_case(
        graph, feed, weights={"first": normal(rng, 300, 301), "second": normal(rng, 90300)}
    )


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(serialize, "LARGEST_SINGLE_FILE", 100_000)


def assert_computes(file, case, feed):
    onnx.checker.check_model(str(file), full_check=True)
    assert_same(open_session(file).run(None, {"x0": feed[0]}), case.run_paddle(feed))


def test_large_weights_are_relaid_at_export_and_streamed_into_one_file(new_case, feed):
    exported = new_case().export()

    exported.assert_matches_paddle(feed)
    assert not {"Reshape", "Transpose"} & set(exported.onnx_ops)
    assert not list(exported.path.parent.glob("*.data"))


def test_replacing_a_model_replaces_its_external_data(new_case, feed, tmp_path, small_files):
    file = tmp_path / "out" / "model.onnx"
    names = []
    for case in (new_case(), new_case()):
        p2o_ext.export(case.folder, save_file=file)
        assert_computes(file, case, feed)
        [data] = set(file.parent.iterdir()) - {file}
        names.append(data.name)

    assert names[0] != names[1]
    p2o_ext.export(case.folder, save_file=file)
    assert set(file.parent.iterdir()) == {file, data}


def test_a_single_file_removes_the_data_of_the_model_before(new_case, tmp_path, monkeypatch):
    case, file = new_case(), tmp_path / "out" / "model.onnx"
    with monkeypatch.context() as patch:
        patch.setattr(serialize, "LARGEST_SINGLE_FILE", 100_000)
        p2o_ext.export(case.folder, save_file=file)

    p2o_ext.export(case.folder, save_file=file)

    assert list(file.parent.iterdir()) == [file]


def test_an_interruption_between_data_and_graph_keeps_the_old_pair(
    new_case, feed, tmp_path, small_files, monkeypatch
):
    old, new, file = new_case(), new_case(), tmp_path / "out" / "model.onnx"
    p2o_ext.export(old.folder, save_file=file)
    before, replace = set(file.parent.iterdir()), Path.replace

    def interrupted(source, target):
        if target == file:
            assert_computes(file, old, feed)  # As a power cut would leave it.
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        p2o_ext.export(new.folder, save_file=file)

    assert set(file.parent.iterdir()) == before
    assert_computes(file, old, feed)


def test_weights_that_change_during_the_export_are_noticed(new_case):
    case = new_case()

    @p2o_ext.register_mapper("scale", replace=True)
    def meanwhile(g, x, scale, **attributes):
        weights = case.folder / "model.pdiparams"
        weights.write_bytes(weights.read_bytes()[:-4])
        return x * scale

    try:
        with pytest.raises(p2o_ext.ExportError, match="changed during the export"):
            case.export()
    finally:
        meanwhile.remove()
