"""A git host on loopback: real `git http-backend`, and archives named as GitHub names them."""

import os
import re
import subprocess

from tests.support.loopback import Handler, Loopback

_ARCHIVE = re.compile(r"/(.+)/archive/(?:refs/tags/)?(.+)\.(tar\.gz|zip)")


class Forge(Loopback):
    def __init__(self, root, handler=None):
        super().__init__(handler or GitHandler)
        self.root = root
        self.requests = []

    def archive(self, name, ref, kind="tar.gz"):
        prefix = f"--prefix={name}-{re.sub(r'^v(?=[0-9])', '', ref)}/"
        command = ["git", "-C", self.root / name, "archive", f"--format={kind}", prefix, ref]
        return subprocess.run(command, capture_output=True, check=False).stdout


class GitHandler(Handler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if not self.is_authorised():
            self.send(401, b"")
        elif match := _ARCHIVE.fullmatch(self.path):
            content = self.server.archive(*match.groups())
            self.send(200 if content else 404, content)
        else:
            self._run_git()

    do_POST = do_GET

    def _run_git(self):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path.replace(".git/", "/"),
            "QUERY_STRING": query,
        }
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        command, env = ["git", "http-backend"], os.environ | variables
        reply = subprocess.run(command, input=request, env=env, capture_output=True, check=False)
        headers, _, body = reply.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in headers.decode().splitlines())
        self.send(int(fields.get("Status", "200")[:3]), body, fields.get("Content-Type", ""))
