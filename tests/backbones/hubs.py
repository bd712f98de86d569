"""A hub in memory, behind the real client. It opens no socket."""

import hashlib
import re
import time
from types import SimpleNamespace

import httpx2
import huggingface_hub.utils
import pytest


class Hub:
    def __init__(self):
        self.commits, self.main, self.gated, self.fetched, self.is_up = {}, {}, set(), [], True
        self.listed = {}
        """By branch, a commit that its listing names in place of the true one."""

    def push(self, repository, folder):
        """Make a folder's files the newest commit, and return that."""
        files = {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()}
        commit = self.main[repository] = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[repository, commit] = files
        return commit

    def answer(self, request):
        if not self.is_up:
            raise httpx2.ConnectError("no network")
        route = r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+))?/?(.*)"
        repository, kind, revision, name = re.fullmatch(route, request.url.path).groups()
        if repository not in self.main:
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        commit = self.main[repository] if revision in (None, "main") else revision
        if commit in self.listed.values():
            return httpx2.Response(404)
        if (repository, commit) not in self.commits:
            return httpx2.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = self.commits[repository, commit]
        if kind == "tree":
            return httpx2.Response(200, json=[listing(name, data) for name, data in files.items()])
        if kind != "resolve":
            return httpx2.Response(
                200, json={"id": repository, "sha": self.listed.get(revision or "main", commit)}
            )
        if repository in self.gated:
            return httpx2.Response(401, headers={"X-Error-Code": "GatedRepo"})
        if request.method == "GET":
            self.fetched.append(f"{repository}/{name}")
        entry = listing(name, files[name])
        headers = {"X-Repo-Commit": commit, "ETag": entry.get("lfs", entry)["oid"]}
        return httpx2.Response(200, headers=headers, content=files[name])


def listing(name, data):
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    entry = {"type": "file", "path": name, "size": len(data), "oid": blob}
    if name.endswith((".safetensors", ".bin")):
        large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 1}
        entry |= {"oid": "0" * 40, "lfs": large}
    return entry


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub, usual = Hub(), huggingface_hub.utils._http.default_client_factory
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    without_backoff = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})
    monkeypatch.setattr(huggingface_hub.utils._http, "time", without_backoff)
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(hub.answer)))
    yield hub
    huggingface_hub.set_client_factory(usual)
