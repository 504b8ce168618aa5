"""A stand-in for the Hugging Face Hub on loopback, which `huggingface_hub` and `datasets` both accept.

with serving_hub(folder) as hub:
    hub.commit("acme/chat", {"data/train.jsonl": b"..."})
    shardwell.sync("hf:acme/chat", inline=True)     # with HF_ENDPOINT set to hub.url

As on the Hub, Parquet and compressed files are in LFS, and their bytes come from another host.
"""

import hashlib
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qs, quote

from tests.support.host import Reply, ranged, serving

_IN_LFS = (".parquet", ".gz", ".zst", ".zip", ".png")
_ROUTES = {
    "info": re.compile(r"api/datasets/([^/]+/[^/]+)(?:/revision/(.+))?()"),
    "tree": re.compile(r"api/datasets/([^/]+/[^/]+)/tree/([^/]+)(?:/(.*))?"),
    "file": re.compile(r"datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)"),
}


@dataclass
class Repository:
    commits: dict = field(default_factory=dict)
    """Each commit's files."""
    branches: dict = field(default_factory=dict)
    gated: bool = False
    private: bool = False


class Hub:
    TOKEN = "hf_generatedForTests"

    def __init__(self, host, cdn):
        self.host, self.cdn, self.url = host, cdn, host.url
        self.repositories = {}
        self.page = 1000
        """Entries of a listing that one answer holds."""
        self._listings = {}
        host.always("*", self.answer)

    def commit(self, name, changes, branch="main"):
        """None deletes a file. Gives the commit's id."""
        repository = self.repositories.setdefault(name, Repository())
        files = repository.commits.get(repository.branches.get(branch), {}) | changes
        commit = hashlib.sha1(f"{name} {len(repository.commits)}".encode()).hexdigest()
        repository.commits[commit] = {
            path: data.encode() if isinstance(data, str) else data
            for path, data in files.items()
            if data is not None
        }
        repository.branches[branch] = commit
        for path, data in repository.commits[commit].items():
            if path.endswith(_IN_LFS):
                (self.cdn.root / hashlib.sha256(data).hexdigest()).write_bytes(data)
        return commit

    def fetched(self):
        """The files but for the card whose bytes were asked for, since `forget`."""
        found = (_ROUTES["file"].fullmatch(request.path) for request in self.host.gets())
        return {one[3] for one in found if one} - {"README.md"}

    def forget(self):
        self.host.forget()
        self.cdn.forget()

    def answer(self, host, request):
        routes = ((route, pattern.fullmatch(request.path)) for route, pattern in _ROUTES.items())
        route, found = next(((route, found) for route, found in routes if found), (None, None))
        if found is None:
            return _error(404, "EntryNotFound")
        name, revision, path = found.groups()
        repository = self.repositories.get(name)
        signed_in = request.headers.get("authorization") == f"Bearer {self.TOKEN}"
        if repository is None or (repository.private and not signed_in):
            return _error(404 if signed_in else 401, "RepoNotFound")
        commit = repository.branches.get(revision or "main", revision)
        if commit not in repository.commits:
            return _error(404, "RevisionNotFound")
        files = repository.commits[commit]
        if route == "info":
            return _json({"id": name, "sha": commit, "gated": repository.gated and "auto"})
        if route == "tree":
            return self._tree(request, commit, files, path)
        if repository.gated and not signed_in and path != "README.md":
            return _error(401, "GatedRepo")
        return self._file(request, commit, files, path)

    def _tree(self, request, commit, files, folder):
        query = {key: values[0] for key, values in parse_qs(request.query).items()}
        key = (commit, f"{folder}/" if folder else "", query.get("recursive", "").lower() in ("true", "1"))
        if key not in self._listings:
            self._listings[key] = _entries(files, *key[1:])
        entries, start = self._listings[key], int(query.get("cursor", 0))
        if folder and not entries:
            return _error(404, "EntryNotFound")
        reply, end = _json(entries[start : start + self.page]), start + self.page
        link = f'<{self.url}/{quote(request.path)}?recursive={key[2]}&cursor={end}>; rel="next"'
        return reply.with_headers({"Link": link}) if end < len(entries) else reply

    def _file(self, request, commit, files, path):
        headers = {"X-Repo-Commit": commit}
        if path not in files:
            return _error(404, "EntryNotFound").with_headers(headers)
        data = files[path]
        if not path.endswith(_IN_LFS):
            return ranged(Reply(200, headers | {"ETag": f'"{_blob_id(data)}"'}).with_body(data), request)
        sha256 = hashlib.sha256(data).hexdigest()
        headers |= {"X-Linked-Etag": f'"{sha256}"', "X-Linked-Size": str(len(data))}
        return Reply(302, headers | {"Location": f"{self.cdn.url}/{sha256}?Signature=x"}).with_body(b"")


@contextmanager
def serving_hub(folder):
    folder.mkdir(exist_ok=True)
    with serving(folder) as host, serving(folder) as cdn:
        yield Hub(host, cdn)


def _entries(files, start, recursive):
    entries = {}
    for path in sorted(path for path in files if path.startswith(start)):
        parts = path[len(start) :].split("/")
        for depth in range(1, len(parts) + 1 if recursive else 2):
            name = start + "/".join(parts[:depth])
            if name == path:
                entries[name] = _entry(path, files[path])
            elif name not in entries:
                entries[name] = {"type": "directory", "path": name, "oid": "0" * 40, "size": 0}
    return list(entries.values())


def _entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data), "oid": _blob_id(data)}
    if not path.endswith(_IN_LFS):
        return entry
    sha256 = hashlib.sha256(data).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {len(data)}\n".encode()
    return entry | {
        "oid": _blob_id(pointer),
        "lfs": {"oid": sha256, "size": len(data), "pointerSize": len(pointer)},
    }


def _blob_id(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def _json(value):
    return Reply(200, {"Content-Type": "application/json"}).with_body(json.dumps(value).encode())


def _error(status, code):
    return Reply(status, {"X-Error-Code": code}).with_body(b"")
