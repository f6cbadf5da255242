"""A stand-in for a W&B server on loopback, which the real client talks to.

It answers the three protocols that the client uses: GraphQL for runs, artifacts and workspaces, the file stream for
history and summary, and PUT for files. It knows only what the client sends, so it cannot show how W&B draws any of it.
"""

import gzip
import json
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest

ENTITY = "lab"


@dataclass
class Run:
    project: str
    name: str | None = None
    config: dict = field(default_factory=dict)
    history: list[dict] = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    exit_codes: list[int] = field(default_factory=list)
    """One for each time that a client finished it."""

    @property
    def steps(self):
        return [row["global_step"] for row in self.history]


@dataclass
class Artifact:
    name: str
    type: str
    metadata: dict
    files: dict[str, bytes] = field(default_factory=dict)
    committed: bool = False


@dataclass
class Backend:
    """What the server holds. Each method that is named in `OPERATIONS` answers one GraphQL operation."""

    url: str = ""
    runs: dict[str, Run] = field(default_factory=dict)
    """By id."""
    artifacts: dict[str, Artifact] = field(default_factory=dict)
    workspaces: list[dict] = field(default_factory=list)
    elsewhere: list[str] = field(default_factory=list)
    """Hosts that the client asked for through its proxy, which is this server too. None of them is contacted."""

    # For tests to set:
    accepts_key: bool = True
    on_upload: Callable[[str], HTTPStatus | None] = lambda name: None
    """Runs before each file is stored. It may wait, or return the status with which to refuse the file."""
    on_history: Callable[[], None] = lambda: None

    @property
    def only_run(self):
        [run] = self.runs.values()
        return run

    def viewer(self, variables):
        """Also the answer to the client's questions about the server's features, of which it has none."""
        user = {"id": "user", "entity": ENTITY, "username": ENTITY, "flags": "{}", "teams": {"edges": []}}
        return {"viewer": user, "serverInfo": {"features": []}}

    def upsert_run(self, variables):
        id = variables.get("name") or variables["id"]
        inserted = id not in self.runs
        run = self.runs.setdefault(id, Run(variables.get("project")))
        run.name = variables.get("displayName") or run.name or "random-name-1"
        run.config = json.loads(variables["config"]) if variables.get("config") else run.config
        bucket = self._bucket(id) | {"project": _project(run.project)}
        return {"upsertBucket": {"bucket": bucket, "inserted": inserted}}

    def resume_status(self, variables):
        bucket = self._bucket(variables["name"]) if variables["name"] in self.runs else None
        return {"model": _project(variables["project"]) | {"bucket": bucket}}

    def _bucket(self, id):
        run = self.runs[id]
        return {
            "id": id,
            "name": id,
            "displayName": run.name,
            "config": json.dumps(run.config),
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.history),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "tags": [],
            "wandbConfig": '{"t": 1}',  # by which the client knows that the run has started before
        }

    def create_run_files(self, variables):
        files = [{"name": name} | self._target("runs", variables["run"], name) for name in variables["files"]]
        return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}

    def create_artifact(self, variables):
        given, id = variables["input"], f"artifact-{len(self.artifacts)}"
        metadata = json.loads(given.get("metadata") or "{}")
        self.artifacts[id] = Artifact(given["artifactCollectionName"], given["artifactTypeName"], metadata)
        pending = {"id": id, "state": "PENDING", "artifactSequence": {"latestArtifact": None}}
        return {"createArtifact": {"artifact": pending}}

    def create_manifest(self, variables):
        file = {"id": "file"} | self._target("artifacts", variables["artifactID"], "wandb_manifest.json")
        return {"createArtifactManifest": {"artifactManifest": {"id": "manifest", "file": file}}}

    def create_artifact_files(self, variables):
        nodes = [
            {"artifact": {"id": file["artifactID"]}} | self._target("artifacts", file["artifactID"], file["name"])
            for file in variables["input"]["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}

    def commit_artifact(self, variables):
        self.artifacts[variables["artifactID"]].committed = True
        return {"commitArtifact": {"artifact": {"id": variables["artifactID"], "digest": "digest"}}}

    def artifact_by_id(self, variables):
        artifact = self.artifacts[variables["id"]]
        unset = ("description", "historyStep", "commitHash", "updatedAt")
        described = dict.fromkeys(unset) | {
            "id": variables["id"],
            "artifactSequence": {"name": artifact.name, "project": None},
            "artifactType": {"name": artifact.type},
            "versionIndex": 0,
            "metadata": json.dumps(artifact.metadata),
            "state": "COMMITTED" if artifact.committed else "PENDING",
            "size": sum(map(len, artifact.files.values())),
            "fileCount": len(artifact.files),
            "digest": "digest",
            "createdAt": "2026-01-01T00:00:00",
            "ttlDurationSeconds": 0,
            "ttlIsInherited": True,
            "tags": [],
            "aliases": [],
        }
        return {"artifact": described}

    def upsert_workspace(self, variables):
        self.workspaces.append(variables)
        return {"upsertView": {"view": {"id": "view", "name": variables["name"]}, "inserted": True}}

    def _target(self, kind, id, name):
        return {"uploadUrl": f"{self.url}/{kind}/{id}/{quote(name)}", "uploadHeaders": []}

    def store(self, path, content):
        _, kind, id, name = unquote(path).split("/", 3)
        if refusal := self.on_upload(name):
            return refusal
        {"runs": self.runs, "artifacts": self.artifacts}[kind][id].files[name] = content
        return HTTPStatus.OK

    def stream(self, id, message):
        """Lines of the run's files, each chunk to be written at its offset."""
        run, files = self.runs[id], message.get("files") or {}
        if chunk := files.get("wandb-history.jsonl"):
            self.on_history()
            run.history[chunk["offset"] :] = map(json.loads, chunk["content"])
        if chunk := files.get("wandb-summary.json"):
            run.summary = json.loads(chunk["content"][-1])
        if message.get("complete"):
            run.exit_codes.append(message.get("exitcode"))


OPERATIONS = {
    "UpsertBucket": Backend.upsert_run,
    "RunResumeStatus": Backend.resume_status,
    "CreateRunFiles": Backend.create_run_files,
    "ArtifactType": lambda backend, variables: {"project": {"artifact": None}},
    "CreateArtifact": Backend.create_artifact,
    "CreateArtifactManifest": Backend.create_manifest,
    "CreateArtifactFiles": Backend.create_artifact_files,
    "CommitArtifact": Backend.commit_artifact,
    "ArtifactByID": Backend.artifact_by_id,
    "UpsertView2": Backend.upsert_workspace,
}


def _project(name):
    return {"id": "project", "name": name, "entity": {"id": "entity", "name": ENTITY}}


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        backend = self.server.backend
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        if not self.path.startswith("/"):  # as a proxy is asked
            backend.elsewhere.append(self.path)
            self._send(HTTPStatus.FORBIDDEN)
        elif not backend.accepts_key:
            self._send(HTTPStatus.UNAUTHORIZED, {"errors": [{"message": "user is not logged in"}]})
        elif self.command == "PUT":
            self._send(backend.store(self.path, body))
        elif self.path.endswith("/file_stream"):
            backend.stream(self.path.split("/")[-2], json.loads(body))
            self._send(HTTPStatus.OK)
        elif self.path == "/graphql":
            request = json.loads(body)
            name = request.get("operationName") or re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            answer = OPERATIONS.get(name, Backend.viewer)(backend, request.get("variables") or {})
            self._send(HTTPStatus.OK, {"data": answer})
        else:
            self._send(HTTPStatus.NOT_FOUND)

    do_CONNECT = do_GET = do_POST = do_PUT = _respond

    def _send(self, status, answer=None):
        body = json.dumps(answer or {}).encode()
        with suppress(ConnectionError):  # a client that gave up, or was killed
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def wandb_server(tmp_path_factory):
    """A `Backend`. For this test, the client is logged in to it, and can reach nothing else."""
    import wandb

    home = tmp_path_factory.mktemp("wandb-home")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server, pytest.MonkeyPatch.context() as patch:
        server.backend = backend = Backend(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        wandb.teardown()  # the client reads its environment once
        for name in list(os.environ):
            if name.startswith("WANDB_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in _environment(backend.url, home).items():
            patch.setenv(name, str(value))
        try:
            yield backend
        finally:
            wandb.teardown()
            server.shutdown()
    assert not backend.elsewhere


KEEP_TO_ITSELF = {
    "WANDB_ERROR_REPORTING": "false",
    # Its system monitor may ask a cloud's metadata server.
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
}


def _environment(url, home):
    proxies = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
    folders = {name: home / name for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR")}
    return {"WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40} | KEEP_TO_ITSELF | proxies | folders
