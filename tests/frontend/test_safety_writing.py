"""What an export does to the files that are already there, here and under Windows's rules."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import types
from pathlib import Path

import psutil
import pytest

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results
from p2o_ext.write import atomic, folder_lock, serialize, temporary

MODEL, OTHER = DATA / "paddle_3.3", DATA / "paddle_2.6"


def export(file, model=MODEL):
    return p2o_ext.export(model, 11, save_file=file).path


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.fixture
def external_data(monkeypatch):
    monkeypatch.setattr(serialize, "LARGEST_SINGLE_FILE", 0)
    monkeypatch.setattr(serialize, "_MOST_INLINE_ELEMENTS", 32)


@pytest.mark.parametrize("name", ["v1.onnx", "model.onnx.bak"])
def test_a_renamed_model_keeps_its_weights(tmp_path, external_data, name):
    file = tmp_path / "model.onnx"
    renamed = export(file).rename(tmp_path / name)

    p2o_ext.export(MODEL, 11, save_file=file, fuse=False)

    assert len(list(tmp_path.glob("*.data"))) == 2
    assert_matches_saved_results(renamed, MODEL)
    renamed.unlink()
    p2o_ext.export(MODEL, 11, save_file=file, fuse=False)
    assert len(names(tmp_path)) == 2
    assert_matches_saved_results(file, MODEL)


@pytest.mark.parametrize("exists", [False, True])
def test_a_link_is_written_through(tmp_path, exists):
    real, link = tmp_path / "store" / "real.onnx", tmp_path / "link.onnx"
    if exists:
        export(real, OTHER)
    link.symlink_to("store/real.onnx")

    assert export(link) == link

    assert (link.is_symlink(), names(real.parent)) == (True, ["real.onnx"])
    assert real.read_bytes() == export(tmp_path / "plain.onnx").read_bytes()


def test_a_link_must_find_the_external_weights(tmp_path, external_data):
    near, far, loop = (tmp_path / f"{name}.onnx" for name in ("near", "far", "loop"))
    near.symlink_to("real.onnx")
    far.symlink_to("store/real.onnx")
    loop.symlink_to(loop)

    assert_matches_saved_results(export(near), MODEL)
    with pytest.raises(p2o_ext.ExportError, match=r"link into another folder.*store/real\.onnx"):
        export(far)
    with pytest.raises(p2o_ext.ExportError, match="symbolic links"):
        export(loop)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_the_mode_is_kept_and_the_weights_share_it(tmp_path, external_data, mode):
    file = tmp_path / "model.onnx"
    file.touch()
    file.chmod(mode)

    export(file)

    assert [x.stat().st_mode & 0o777 for x in tmp_path.iterdir()] == [mode, mode]


def test_a_copied_configuration_keeps_its_link_and_mode(tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "model")
    (model / "inference.yml").write_text("new: 1")
    real, link = tmp_path / "real.yml", tmp_path / "inference.yml"
    real.touch(0o600)
    link.symlink_to(real)

    p2o_ext.export(model, save_file=tmp_path / "m.onnx", copy_config=True)

    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new: 1", 0o600)


STALLING = """
import sys, threading
from pathlib import Path
from p2o_ext.write.temporary import temporary_folder
with temporary_folder(Path(sys.argv[1])) as folder:
    (folder / "model.onnx").write_text("half")
    print(flush=True)
    threading.Event().wait(60)
"""


def test_what_a_killed_export_leaves_is_removed_but_not_what_a_running_one_needs(tmp_path):
    (tmp_path / ".p2o_ext-notes").mkdir()
    with subprocess.Popen([sys.executable, "-c", STALLING, tmp_path], stdout=-1) as other:
        other.stdout.readline()
        export(tmp_path / "m.onnx")
        assert len(list(tmp_path.glob(".p2o_ext-*/model.onnx"))) == 1
        other.send_signal(signal.SIGKILL)

    export(tmp_path / "m.onnx")

    assert names(tmp_path) == [".p2o_ext-notes", "m.onnx"]


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_a_read_only_folder_is_not_told_to_free_space(tmp_path, monkeypatch, number):
    make = Path.mkdir

    def refusing(folder, *args, **kwargs):  # The tests may run as root, whom no mode stops.
        if folder.parent == tmp_path:
            raise OSError(number, os.strerror(number))
        make(folder, *args, **kwargs)

    monkeypatch.setattr(Path, "mkdir", refusing)
    with pytest.raises(p2o_ext.ExportError, match=r"\. Pass a save_file in a folder that you can"):
        export(tmp_path / "m.onnx")


def test_names_that_are_long_or_not_ascii(tmp_path, external_data):
    assert_matches_saved_results(export(tmp_path / "模型 é" / "检测.onnx"), MODEL)
    with pytest.raises(p2o_ext.ExportError, match="shorter path"):
        export(tmp_path / f"{'m' * 245}.onnx")


@pytest.fixture
def windows(monkeypatch, tmp_path_factory):
    """A file that is open can be neither deleted nor replaced."""

    def unless_open(function):
        def guarded(*paths, **options):
            folder = options.get("dir_fd") and Path(f"/proc/self/fd/{options['dir_fd']}").resolve()
            held = {file.path for file in psutil.Process().open_files()}
            if held & {str(Path(folder or "", path)) for path in paths}:
                raise PermissionError(errno.EACCES, "Access is denied", paths[0], None, *paths[1:])
            return function(*paths, **options)

        return guarded

    if sys.platform != "linux":
        pytest.skip("needs /proc")
    # These locks do not see those of other processes, whose temporary folders must stay.
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path_factory.mktemp("temp")))
    for module in (atomic, folder_lock, temporary):
        monkeypatch.setattr(module, "sys", types.SimpleNamespace(platform="win32"))
    for name in ("unlink", "replace"):
        monkeypatch.setattr(os, name, unless_open(getattr(os, name)))
    monkeypatch.setattr(atomic, "_RETRY_SECONDS", (0, 0))


def test_on_windows_an_open_model_stays_and_is_named(tmp_path, windows, external_data):
    file = export(tmp_path / "m.onnx")
    before = names(tmp_path)

    with file.open("rb"), pytest.raises(p2o_ext.ExportError, match="Close the program that has"):
        p2o_ext.export(MODEL, save_file=file, fuse=False)

    assert names(tmp_path) == before
    assert_matches_saved_results(file, MODEL)


def test_on_windows_a_scanner_is_waited_for(tmp_path, windows, monkeypatch):
    file = export(tmp_path / "m.onnx")
    with file.open("rb") as scanner:
        monkeypatch.setattr(atomic, "time", types.SimpleNamespace(sleep=lambda _: scanner.close()))
        assert_matches_saved_results(export(file, OTHER), OTHER)


def test_on_windows_open_weights_wait_for_the_next_export(tmp_path, windows, external_data):
    file = export(tmp_path / "m.onnx")
    [old] = tmp_path.glob("*.data")

    with old.open("rb"):
        p2o_ext.export(MODEL, save_file=file, fuse=False)

    assert old.exists()
    p2o_ext.export(MODEL, save_file=file, fuse=False)
    assert len(names(tmp_path)) == 2


def test_on_windows_only_abandoned_folders_are_removed(tmp_path, windows):
    abandoned = tmp_path / ".p2o_ext-0123abcd"
    abandoned.mkdir()
    for folder in (abandoned, tmp_path):
        (folder / ".p2o_ext-lock").touch()

    with temporary.temporary_folder(tmp_path) as busy:
        export(tmp_path / "m.onnx")
        assert names(tmp_path) == [busy.name, "m.onnx"]

    assert names(tmp_path) == ["m.onnx"]
