"""GitHub on loopback: comments and pull requests for the repository o/r, and git over HTTP."""

import base64
import json
import subprocess
from urllib.parse import parse_qsl, urlsplit

from tests.support.forge import Forge, GitHandler

TOKEN = "the-token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


class GitHub(Forge):
    def __init__(self, root):
        super().__init__(root, _Handler)
        self.comments, self.pulls, self.calls = [], [], []
        self.user, self.is_read_only = BOT, False
        self.interruptions = []  # (status, headers, message) for the next calls, or None.
        self.unlisted = 0  # So many listings lag, and show no pull request.
        self.next_page_at = f"{self.address}/api"
        self.url = f"{self.address}/o/r"
        self.variables = {
            "GITHUB_API_URL": f"{self.address}/api",
            "GITHUB_SERVER_URL": self.address,
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_TOKEN": TOKEN,
        }

    def host(self, project):
        self.git("clone", "--bare", project.root, self.root / "o/r", folder=".")
        self.git("config", "http.receivepack", "true")
        project.git("remote", "add", "origin", self.url)

    def git(self, *words, folder="o/r"):
        command = ["git", "-C", self.root / folder, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def add_comment(self, body, user):
        number = len(self.comments)
        self.comments.append({"id": number, "html_url": f"c/{number}", "body": body, "user": user})
        return self.comments[-1]


class _Handler(GitHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        if not url.path.startswith("/api/"):
            secret = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
            may_push = (
                self.headers["Authorization"] == f"Basic {secret}" and not server.is_read_only
            )
            is_refused = "receive-pack" in self.path and not may_push
            return self.send(403, b"") if is_refused else super().do_GET()
        path = url.path.replace("/repositories/1/", "/repos/o/r/").removeprefix("/api")
        fields = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.calls.append(f"{self.command} {path.removeprefix('/repos/o/r')}")
        if server.interruptions and (interruption := server.interruptions.pop(0)):
            status, headers, message = interruption
            return self._reply(status, {"message": message}, headers)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._reply(401, {"message": "Bad credentials"})
        is_forbidden = server.user == BOT if path == "/user" else server.is_read_only and fields
        if is_forbidden:
            return self._reply(403, {"message": "Resource not accessible by integration"})
        if len(fields.get("body", "")) > 65_536:
            return self._reply(422, {"message": "Validation Failed"})
        return self._route(path, dict(parse_qsl(url.query)), fields)

    do_POST = do_PATCH = do_GET

    def _route(self, path, query, fields):
        server = self.server
        match self.command, path.removeprefix("/repos/o/r").split("/")[1:]:
            case "GET", ["user"]:
                self._reply(200, server.user)
            case "GET", ["issues", _, "comments"]:
                self._page(path, query, server.comments)
            case "POST", ["issues", _, "comments"]:
                self._reply(201, server.add_comment(fields["body"], server.user))
            case "PATCH", ["issues", "comments", number]:
                server.comments[int(number)] |= fields
                self._reply(200, server.comments[int(number)])
            case "GET", ["pulls"]:
                own = [p for p in server.pulls if f"o:{p['head']['ref']}" == query["head"]]
                listed = [self._current(p) for p in own if query["state"] in ("all", p["state"])]
                server.unlisted -= 1
                self._page(path, query, listed * (server.unlisted < 0))
            case "POST", ["pulls"]:
                self._open(fields)
            case "PATCH", ["pulls", number]:
                server.pulls[int(number) - 1] |= fields
                self._reply(200, server.pulls[int(number) - 1])
            case _:
                self._reply(404, {"message": "Not Found"})

    def _open(self, fields):
        pulls, branch = self.server.pulls, fields["head"]
        if any((pull["head"]["ref"], pull["state"]) == (branch, "open") for pull in pulls):
            errors = [{"message": f"A pull request already exists for o:{branch}."}]
            return self._reply(422, {"message": "Validation Failed", "errors": errors})
        number = len(pulls) + 1
        own = {
            "number": number,
            "html_url": f"p/{number}",
            "state": "open",
            "head": {"ref": branch},
        }
        pulls.append(fields | own)
        return self._reply(201, self._current(pulls[-1]))

    def _current(self, pull):
        if pull["state"] == "open":
            pull["head"]["sha"] = self.server.git("rev-parse", pull["head"]["ref"])
        return pull

    def _page(self, path, query, items):
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), 100)
        place = path.replace("/repos/o/r/", "/repositories/1/")
        link = f'<{self.server.next_page_at}{place}?per_page={size}&page={page + 1}>; rel="next"'
        headers = {"Link": link} if page * size < len(items) else {}
        self._reply(200, items[(page - 1) * size : page * size], headers)

    def _reply(self, status, value, headers=None):
        self.send(status, json.dumps(value).encode(), "application/json", headers=headers)
