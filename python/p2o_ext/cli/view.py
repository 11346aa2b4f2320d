"""Show a model in netron, on this machine only.

netron's own server offers every file beside the model, and its page reports to analytics services.
This one serves netron's files and the model alone, and forbids the page any other connection.
"""

from __future__ import annotations

import contextlib
import glob
import html
import importlib.util
import mimetypes
import re
import shutil
import threading
import webbrowser
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from p2o_ext.errors import ExportError, OptionError

_LOOPBACK = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_POLICY = "default-src 'self' data: blob:; style-src 'self' 'unsafe-inline'"


def serve(path: Path, port: int | None, browse: bool) -> None:
    """Serve until Ctrl-C. Without a port, a free one is taken."""
    with serving(path, port) as url, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving {path} at {url} (Ctrl-C stops it)", flush=True)
        if browse:
            webbrowser.open(url)
        threading.Event().wait()


@contextlib.contextmanager
def serving(path: Path, port: int | None = None) -> Iterator[str]:
    """Serve in the background, at the URL that is yielded."""
    if not path.is_file():
        raise ExportError(f"{path} is not a file. Give the .onnx file that an export wrote.")
    if port is not None and not 0 <= port <= 65535:
        raise OptionError(f"port {port} is out of range: choose one from 1 to 65535.")
    site = _Site(_netron_folder(), path)
    try:
        server = _Server(site, port or 0)
    except OSError as error:
        raise ExportError(
            f"Port {port} cannot be used: {error.strerror}. Choose another, or leave it out."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{_LOOPBACK}:{server.server_port}/"
        finally:
            server.shutdown()


def _netron_folder() -> Path:
    found = importlib.util.find_spec("netron")
    if not (found and found.origin):
        raise ExportError("Viewing needs netron. Install it with: pip install 'p2o-ext[view]'")
    return Path(found.origin).parent


class _Site:
    def __init__(self, netron: Path, model: Path) -> None:
        self.files = {f"/{file.name}": file for file in netron.iterdir() if file.is_file()}
        for file in (model, *model.parent.glob(f"{glob.escape(model.name)}.*data")):
            self.files[f"/data/{file.name}"] = file
        # netron takes version 0.0.0 for a development build, which sends no usage data, and
        # without a date it does not demand an update after half a year.
        fields = {"version": "0.0.0", "file": f"/data/{quote(model.name)}", "name": model.name}
        tags = "".join(f'<meta name="{k}" content="{html.escape(v)}">' for k, v in fields.items())
        page = self.files.pop("/index.html").read_text(encoding="utf-8")
        page = re.sub(r'<meta name="(version|date)".*?>', "", page)
        self.page = page.replace("</head>", f"{tags}</head>", 1).encode()


class _Server(ThreadingHTTPServer):
    def __init__(self, site: _Site, port: int) -> None:
        super().__init__((_LOOPBACK, port), _Handler)
        self.site = site


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        site, path = self.server.site, unquote(urlsplit(self.path).path)
        with contextlib.suppress(ConnectionError):  # The tab was closed.
            # Another name means that some web page has pointed its own at this machine.
            if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif path == "/":
                self._send_headers("text/html; charset=utf-8", len(site.page))
                self.wfile.write(site.page)
            elif (file := site.files.get(path)) and file.is_file():
                kind = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
                with file.open("rb") as stream:
                    self._send_headers(kind, file.stat().st_size)
                    shutil.copyfileobj(stream, self.wfile)
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def _send_headers(self, kind: str, length: int) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length))
        self.send_header("Content-Security-Policy", _POLICY)
        # Without this cookie, netron looks up the user's country to ask about usage data.
        self.send_header("Set-Cookie", "consent=0; SameSite=Strict")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each."""
