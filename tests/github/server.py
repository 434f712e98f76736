"""A stand-in for GitHub's REST API on loopback: paging, rate limits, permissions and the size limit."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

TOKEN = "ghs_0123456789abcdefTESTTOKEN"
BOT = "github-actions[bot]"
REPOSITORY = "acme/kernels"

NOT_FOUND = (404, {"message": "Not Found"}, {})
FORBIDDEN = (403, {"message": "Resource not accessible by integration"}, {})


class FakeGitHub:
    """`interruptions` holds, by verb, answers to give before the real ones. `user` owns the token."""

    def __init__(self):
        self.comments, self.issues, self.pulls, self.requests = [], [], [], []
        self.labels, self.issue_labels, self.interruptions = {}, {}, {}
        self.read_only, self.user = False, None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def variables(self):
        return {
            "GITHUB_API_URL": self.url,
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_REPOSITORY": REPOSITORY,
            "no_proxy": "127.0.0.1",
        }

    @property
    def writes(self):
        return [request for request in self.requests if request[0] != "GET"]

    @property
    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def add_comment(self, body, login, number=7):
        identity = len(self.comments) + 1
        address = f"https://github.example/{REPOSITORY}/issues/{number}#issuecomment-{identity}"
        comment = {"id": identity, "body": body, "user": {"login": login}, "html_url": address, "on": number}
        self.comments.append(comment)
        return comment

    def answer(self, verb, target, authorization, data):
        address = urlsplit(target)
        path = address.path.removeprefix("/api/v3").removeprefix(f"/repos/{REPOSITORY}")
        self.requests.append((verb, path))
        if self.interruptions.get(verb):
            return self.interruptions[verb].pop(0)
        if authorization.split()[-1:] != [TOKEN]:
            return 401, {"message": "Bad credentials"}, {}
        if path == "/user":
            return (200, {"login": self.user}, {}) if self.user else FORBIDDEN
        if verb == "GET":
            return self._list(path, dict(parse_qsl(address.query)))
        if self.read_only:
            return FORBIDDEN
        if len(data.get("body", "")) > 65_536:
            problem = {"field": "body", "message": "Body is too long (maximum is 65536 characters)"}
            return 422, {"message": "Validation Failed", "errors": [problem]}, {}
        return self._write(f"{verb} {path}", data)

    def _list(self, path, query):
        listed = {
            "/issues": [i for i in self.issues[::-1] if query.get("state", "open") in ("all", i["state"])],
            "/pulls": self.pulls,
            "/labels": [{"name": name} for name in self.labels],
        }.get(path)
        if match := re.fullmatch(r"/issues/(\d+)/comments", path):
            listed = [comment for comment in self.comments if comment["on"] == int(match[1])]
        if listed is None:
            return NOT_FOUND
        size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
        pages = {"prev": page - 1, "next": page + 1 if page * size < len(listed) else 0}
        link = ", ".join(
            f'<{self.url}/repositories/1{path}?{urlencode({**query, "page": number})}>; rel="{relation}"'
            for relation, number in pages.items()
            if number
        )
        return 200, listed[(page - 1) * size : page * size], {"link": link} if link else {}

    def _write(self, call, data):
        if match := re.fullmatch(r"POST /issues/(\d+)/comments", call):
            return 201, self.add_comment(data["body"], self.user or BOT, int(match[1])), {}
        if match := re.fullmatch(r"PATCH /issues/comments/(\d+)", call):
            self.comments[int(match[1]) - 1]["body"] = data["body"]
            return 200, self.comments[int(match[1]) - 1], {}
        if call == "POST /labels":
            valid = len(data["name"]) <= 50 and len(data["description"]) <= 100 and "#" not in data["color"]
            if data["name"] in self.labels or not valid:
                return 422, {"message": "Validation Failed"}, {}
            return 201, self.labels.setdefault(data["name"], data), {}
        if match := re.fullmatch(r"POST /issues/(\d+)/labels", call):
            before = self.issue_labels.get(int(match[1]), set())
            self.issue_labels[int(match[1])] = before | set(data["labels"]) if data["labels"] else set()
            return 200, [], {}
        match = re.fullmatch(r"DELETE /issues/(\d+)/labels/([^/]+)", call)
        if match and unquote(match[2]) in self.issue_labels.get(int(match[1]), ()):
            self.issue_labels[int(match[1])].remove(unquote(match[2]))
            return 200, [], {}
        return NOT_FOUND


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        data = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        authorization = self.headers.get("authorization", "")
        status, content, headers = self.server.github.answer(self.command, self.path, authorization, data)
        payload = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"content-length": len(payload), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass
