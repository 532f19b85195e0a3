"""A model hub on loopback with one repository, which a test can push to."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME = "org/export"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}
        self.requests = 0
        self.answering = threading.Event()
        self.answering.set()

    def push(self, files):
        """Move `main` to a new commit with these files, and give its id."""
        commit = f"{len(self.commits) + 1:040x}"
        self.commits[commit] = files
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.server.answering.wait()
        _, found, rest = self.path.partition("?")[0].partition(f"/{NAME}")
        kind, revision, *name = (rest[1:] or "revision/main").split("/", 2)
        commit = max(self.server.commits) if revision == "main" else revision
        if not found or commit not in self.server.commits:
            self.send_error(404)
            return
        files = self.server.commits[commit]
        if kind == "resolve":
            body = files[name[0]]
        elif kind == "tree":
            entries = [
                {"type": "file", "path": path, "size": len(data), "oid": etag(data)}
                for path, data in files.items()
            ]
            body = json.dumps(entries).encode()
        else:
            body = json.dumps({"id": NAME, "sha": commit}).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", etag(body))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


def etag(data):
    return hashlib.sha1(data).hexdigest()


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.answering.set()
            hub.shutdown()
