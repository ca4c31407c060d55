"""A package index on loopback, which can be told to misbehave."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wheel(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def tarball(*members):
    """Each member is (name, content), or (name, content, attributes of its TarInfo)."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content, *attributes in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            for key, value in dict(*attributes).items():
                setattr(info, key, value)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


class PackageIndex(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.files = {}
        self.downloads = []
        self.faults = []  # One for each download, in turn: a status, "cut", "garble" or "stall".
        self.page_status = 200
        self.speaks_json = False
        self.lists_hashes = True
        self.authorization = None
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def add(self, filename, content):
        self.files[filename] = content
        return hashlib.sha256(content).hexdigest()

    def release(self, version, files):
        return self.add(f"tiny-{version}-py3-none-any.whl", wheel(files))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        if index.authorization and self.headers["Authorization"] != index.authorization:
            self._send(401, b"")
        elif self.path.startswith("/files/"):
            self._send_file(self.path.removeprefix("/files/"))
        elif self.path == "/simple/tiny/":
            self._send_page()
        else:
            self._send(404, b"")

    def _send_page(self):
        index, files = self.server, []
        for name, content in index.files.items():
            hashes = {"sha256": hashlib.sha256(content).hexdigest()} if index.lists_hashes else {}
            files.append({"filename": name, "url": f"../../files/{name}", "hashes": hashes})
        if index.speaks_json:
            body, kind = json.dumps({"files": files}), "application/vnd.pypi.simple.v1+json"
        else:
            urls = (f["url"] + "".join(f"#sha256={h}" for h in f["hashes"].values()) for f in files)
            body, kind = "".join(f'<a href="{url}">file</a>' for url in urls), "text/html"
        self._send(index.page_status, body.encode(), kind)

    def _send_file(self, name):
        index, content = self.server, self.server.files[name]
        fault = index.faults.pop(0) if index.faults else None
        if fault != "stall":
            index.downloads.append(name)
        if isinstance(fault, int):
            self._send(fault, b"")
        elif fault in ("cut", "stall"):
            self._send(200, content[: len(content) // 2], length=len(content))
        else:
            self._send(200, content[::-1] if fault == "garble" else content)
        if fault == "stall":
            index.downloads.append(name)
            index.closing.wait()

    def _send(self, status, body, kind="application/octet-stream", length=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
