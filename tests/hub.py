"""A stand-in for the Hugging Face Hub on loopback, and a guard against every other connection."""

import hashlib
import json
import re
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from accelvision_common.io import hub

_COMMIT = "c" * 40


@contextmanager
def connections_only_to(*allowed):
    """Yields the addresses of other attempts, none of which is made."""
    attempts, look_up = [], socket.getaddrinfo

    def guarded(host, port, *arguments, **options):
        if (host, port) not in allowed:
            attempts.append((host, port))
            raise OSError("no network in this test")
        return look_up(host, port, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        yield attempts


@contextmanager
def serving(folder):
    """Serve a folder as both the data set and the model `owner/name`."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    with ThreadingHTTPServer(("127.0.0.1", 0), type("Hub", (_Hub,), {"files": files})) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        with pytest.MonkeyPatch.context() as patch, connections_only_to(server.server_address):
            patch.setattr(constants, "ENDPOINT", endpoint)
            patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
            patch.setattr(constants, "HF_HUB_CACHE", str(Path("hub-cache").resolve()))
            patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
            try:
                yield
            finally:
                server.shutdown()
                hub.download.cache_clear()


class _Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path, body, code = unquote(urlsplit(self.path).path), None, None
        if "/owner/gated" in path:
            code = "GatedRepo"
        elif re.search(r"/revision/(?!(main|v\d+|c{40}|refs/convert/parquet)$)", path):
            code = "RevisionNotFound"
        elif re.fullmatch(r"/api/\w+/owner/name(/revision/.+)?", path):
            siblings = [{"rfilename": name} for name in self.files]
            body = json.dumps({"id": "owner/name", "sha": _COMMIT, "siblings": siblings}).encode()
        elif re.fullmatch(r"/api/\w+/owner/name/tree/\w+/?", path):
            entries = [{"type": "file", "path": k, "size": len(v), "oid": _oid(v)} for k, v in self.files.items()]
            body = json.dumps(entries).encode()
        elif found := re.fullmatch(r"(?:/datasets)?/owner/name/resolve/\w+/(.+)", path):
            body = self.files.get(found[1])
        self.send_response(403 if code == "GatedRepo" else 404 if body is None else 200)
        if code:
            self.send_header("X-Error-Code", code)
        body = body or b""
        for name, value in {"Content-Length": len(body), "ETag": _oid(body), "X-Repo-Commit": _COMMIT}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def _oid(content):
    return hashlib.sha1(content).hexdigest()
