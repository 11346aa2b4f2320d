import http.client
import importlib.util
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import p2o_ext
from p2o_ext.cli import view

sys.path.insert(0, str(Path(__file__).parents[2] / "tools"))

import netron_screenshot


@pytest.fixture
def model(copy_model, tmp_path):
    return p2o_ext.export(copy_model(), save_file=tmp_path / 'a "b" #1.onnx').path


def get(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def test_the_command_serves_the_model_until_ctrl_c(model):
    command = [sys.executable, "-m", "p2o_ext", "view", str(model), "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as server:
        try:
            [url] = re.findall(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())
            [address] = re.findall(r'name="file" content="(.*?)"', get(url, "/")[1].decode())
            assert get(url, address) == (200, model.read_bytes())
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_only_the_model_and_its_data_are_served(tmp_path):
    for name in ("m.onnx", "m.onnx.0123456789abcdef.data", "notes.txt"):
        (tmp_path / name).write_text(name)
    with view.serving(tmp_path / "m.onnx") as url:
        assert get(url, "/data/m.onnx.0123456789abcdef.data")[0] == 200
        assert get(url, "/data/notes.txt")[0] == 404
        assert get(url, "/data/m.onnx", Host="other.invalid")[0] == 403


def test_the_browser_is_sent_to_the_page(model, monkeypatch):
    statuses = []

    def browse(url):
        statuses.append(get(url, "/")[0])
        raise KeyboardInterrupt

    monkeypatch.setattr(view.webbrowser, "open", browse)
    view.serve(model, None, browse=True)
    assert statuses == [200]


def test_what_prevents_serving_is_named(model, monkeypatch):
    with pytest.raises(p2o_ext.ExportError, match=r"absent\.onnx is not a file"):
        view.serve(model.with_name("absent.onnx"), None, False)
    with pytest.raises(p2o_ext.ExportError, match="port 70000 is out of range"):
        view.serve(model, 70000, False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(p2o_ext.ExportError, match=f"Port {port} cannot be used"):
            view.serve(model, port, False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(p2o_ext.ExportError, match=r"p2o-ext\[view\]"):
        view.serve(model, None, False)


@pytest.mark.skipif(not netron_screenshot.CHROMIUM, reason="needs Chromium")
def test_netron_draws_both_exports_and_contacts_nobody_else(tmp_path):
    exports = netron_screenshot.export_both_ways(tmp_path)
    pages = {caption: netron_screenshot.open_in_netron(file) for caption, file in exports.items()}

    native, decomposed = pages.values()
    assert native.nodes.count("DeformConv") == 1
    assert "DeformConv" not in decomposed.nodes
    assert {"Floor", "Gather", "MatMul"} <= set(decomposed.nodes)
    for page in pages.values():
        assert {urlsplit(url).hostname for url in page.requests} == {"127.0.0.1"}
    assert len(netron_screenshot.side_by_side(pages).getcolors()) > 10
