"""Picture a deformable convolution in netron, exported natively and decomposed.

    python tools/netron_screenshot.py docs/img/netron.png

Needs Chromium, and p2o_ext's extra `view`.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import io
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

import p2o_ext
from p2o_ext.cli.view import serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = """--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run
--disable-background-networking --disable-component-update --disable-sync --no-proxy-server
--hide-scrollbars --remote-debugging-pipe --window-size=560,900""".split()
#: Chromium itself can then reach no other machine either.
_NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_PATIENCE = 120
#: Replaces the angle brackets that few fonts have, and zooms out of a large graph.
_TIDY = r"""
for (const part of document.querySelectorAll('tspan'))
    part.textContent = part.textContent.replace('\u3008', ' <').replace('\u3009', '>');
for (let step = 0; document.querySelectorAll('.graph-node').length > 20 && step < 7; step++)
    document.getElementById('zoom-out-button').click();
"""


@dataclass(frozen=True)
class Page:
    png: bytes
    #: The type of each node drawn, inputs and outputs apart.
    nodes: list[str]
    #: Every address that the page asked for, even if its policy forbade that.
    requests: list[str]


class _Tab:
    """Drives Chromium over its debugging pipe: JSON messages that end in a zero byte."""

    def __init__(self, browser: subprocess.Popen[bytes]) -> None:
        assert browser.stdin
        assert browser.stdout
        self._commands, self._replies = browser.stdin, browser.stdout
        self._numbers, self._unread = itertools.count(1), b""
        self._session: dict[str, str] = {}
        self.requests: list[str] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Network.enable")
        self.call("Audits.enable")

    def call(self, method: str, **params: Any) -> Any:
        number = next(self._numbers)
        command = {"id": number, "method": method, "params": params, **self._session}
        self._commands.write(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != number:
            event = message.get("params", {})
            issue = event.get("issue", {}).get("details", {})
            blocked = issue.get("contentSecurityPolicyIssueDetails", {}).get("blockedURL")
            if url := event.get("request", {}).get("url") or blocked:
                self.requests.append(url)
        return message["result"]

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            if not (part := self._replies.read(1 << 16)):
                raise RuntimeError("Chromium has ended")
            self._unread += part
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def evaluate(self, script: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return reply["result"].get("value")


@contextlib.contextmanager
def _new_tab() -> Iterator[_Tab]:
    if not CHROMIUM:
        raise SystemExit("Chromium is not installed.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Chromium wants the pipe on descriptors 3 and 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *_FLAGS]
        with subprocess.Popen(
            [*command, _NO_NAMES, f"--user-data-dir={home}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, "HOME": home},
        ) as browser:
            try:
                yield _Tab(browser)
            finally:
                browser.terminate()


def open_in_netron(model: Path) -> Page:
    with serving(model) as url, _new_tab() as tab:
        tab.call("Page.navigate", url=url)
        deadline = time.monotonic() + _PATIENCE
        while tab.evaluate("document.body?.className") != "default":
            if time.monotonic() > deadline:
                raise TimeoutError(f"netron shows: {tab.evaluate('document.body.innerText')}")
            time.sleep(0.1)
        labels = "[...document.querySelectorAll('.graph-node .node-item-type text')]"
        nodes = tab.evaluate(f"{labels}.map(label => label.textContent)")
        tab.evaluate(_TIDY)
        time.sleep(0.5)  # For the zoom to be drawn.
        png = base64.b64decode(tab.call("Page.captureScreenshot")["data"])
        return Page(png, nodes, tab.requests)


def export_both_ways(folder: Path) -> dict[str, Path]:
    """A caption for each export of one small model, and its file."""
    import paddle

    class Block(paddle.nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.offsets = paddle.nn.Conv2D(64, 18, 3, padding=1)
            self.deform = paddle.vision.ops.DeformConv2D(64, 64, 3, padding=1, bias_attr=False)

        def forward(self, image: Any) -> Any:
            return paddle.nn.functional.relu(self.deform(image, self.offsets(image)))

    image = paddle.static.InputSpec([1, 64, 8, 8], "float32", "image")
    paddle.jit.save(Block(), str(folder / "model"), [image])
    return {
        f"opset {opset}: {form}": p2o_ext.export(
            folder, opset, save_file=folder / f"{form}.onnx"
        ).path
        for opset, form in ((19, "native"), (11, "decomposed"))
    }


def side_by_side(pages: dict[str, Page]) -> Image.Image:
    shots = [Image.open(io.BytesIO(page.png)) for page in pages.values()]
    (width, height), top = shots[0].size, 36
    sheet = Image.new("RGB", (width * len(shots), height + top), "white")
    for column, (caption, shot) in enumerate(zip(pages, shots, strict=True)):
        sheet.paste(shot, (column * (width + 2), top))
        font = ImageFont.load_default(18)
        ImageDraw.Draw(sheet).text(((column + 0.5) * width, top / 2), caption, "black", font, "mm")
    return sheet.quantize(64, Image.Quantize.FASTOCTREE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", type=Path, help="the .png file to write")
    picture = parser.parse_args().picture
    with tempfile.TemporaryDirectory() as folder:
        exports = export_both_ways(Path(folder))
        pages = {caption: open_in_netron(file) for caption, file in exports.items()}
    side_by_side(pages).save(picture, optimize=True)


if __name__ == "__main__":
    main()
