"""One store on a disk or on S3, a small upstream that can change, and the commands run in this process."""

import gzip
import io
import json
import os
import subprocess
import sys
import threading
import uuid
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatchcase

import fsspec
import pytest

import shardwell
from shardwell.cli.main import run
from tests.support.host import serving, stall
from tests.support.s3 import s3_server

DOLMA = "dolma/v1_7"
ROWS = 5
"""Of a shard, unless a test says otherwise."""


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = run([str(argument) for argument in arguments])
    return Ran(code, out.getvalue(), err.getvalue())


def command_apart(*arguments, environment=None, prelude=""):
    """In a process of its own, after the Python statements of `prelude`."""
    program = f"{prelude}\nfrom shardwell.cli.main import main\nmain()"
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def refresh(*arguments):
    """What it did with each config, and the exit status."""
    ran = command("refresh", "--inline", "--json", *arguments)
    return {one["dataset"]: one for one in ran.json["datasets"]}, ran.code


def status(dataset=DOLMA):
    return next(one for one in command("status", "--json").json if one["dataset"] == dataset)


def ids(ref=DOLMA, store=None):
    return shardwell.open(ref, store).to_arrow().to_table(columns=["id"])["id"].to_pylist()


def ids_of(*names):
    return [f"{name}-{row}" for name in names for row in range(ROWS)]


class Place:
    """The store's files as a test sees them, through a client of its own. Paths start at `folder`."""

    def __init__(self, fs, url):
        self.fs, self.url = fs, url

    def _full(self, path, folder):
        return f"{self.fs._strip_protocol(self.url)}/{folder}/{path}".replace("//", "/").rstrip("/")

    def sizes(self, pattern="*", folder=DOLMA):
        start = self._full("", folder)
        found = {
            path[len(start) + 1 :]: one["size"] for path, one in self.fs.find(start, detail=True).items()
        }
        return {path: size for path, size in sorted(found.items()) if path and fnmatchcase(path, pattern)}

    def paths(self, pattern="*", folder=DOLMA):
        return list(self.sizes(pattern, folder))

    def one(self, pattern, folder=DOLMA):
        [path] = self.paths(pattern, folder)
        return path

    def read(self, path, folder=DOLMA):
        return self.fs.cat_file(self._full(path, folder))

    def write(self, path, data, folder=DOLMA):
        self.fs.pipe_file(self._full(path, folder), data)

    def delete(self, path, folder=DOLMA):
        self.fs.rm_file(self._full(path, folder))

    def flip(self, path, folder=DOLMA):
        """One bit in the middle."""
        data = bytearray(self.read(path, folder))
        data[len(data) // 2] ^= 1
        self.write(path, bytes(data), folder)

    def edit(self, path, changes, folder=DOLMA):
        self.write(path, json.dumps(json.loads(self.read(path, folder)) | changes).encode(), folder)

    def contents(self, folder=""):
        return {path: self.read(path, folder) for path in self.paths("*", folder)}


class Upstream:
    """Generated shards in Dolma's layout behind a loopback host. Shard "a" has the ids a-0, a-1 and so on."""

    def __init__(self, host):
        self.host, self.root = host, host.root

    def publish(self, *names):
        """List these shards, and write those that do not exist yet."""
        for name in names:
            if not self.file(name).exists():
                self.write(name)
        (self.root / "urls").mkdir(parents=True, exist_ok=True)
        (self.root / "urls/v1_7.txt").write_text("".join(f"{self.shard(name)}\n" for name in names))

    def write(self, name, rows=ROWS, text="text", extra=(), source="generated"):
        documents = ({"id": f"{name}-{n}", "text": f"{text} {n}", "source": source} for n in range(rows))
        lines = "".join(f"{line}\n" for line in (*map(json.dumps, documents), *extra))
        self.file(name).parent.mkdir(parents=True, exist_ok=True)
        self.file(name).write_bytes(gzip.compress(lines.encode(), mtime=0))

    def shard(self, name):
        return f"shards/{name}.json.gz"

    def file(self, name):
        return self.root / self.shard(name)

    def sync(self, dataset=DOLMA, **options):
        return shardwell.sync(dataset, **{"mirror": self.host.url, "inline": True} | options)

    def command(self, name, *arguments):
        return command(name, DOLMA, "--mirror", self.host.url, "--inline", *arguments)

    def downloaded(self):
        """The shards that were downloaded since the last time this was asked."""
        paths = self.host.downloads("shards/*")
        self.host.forget()
        return [path.removeprefix("shards/").removesuffix(".json.gz") for path in paths]

    @contextmanager
    def paused_at(self, name, work):
        """Run `work` in a thread, held in its download of a shard. The future is done after the block."""
        self.host.forget()
        self.host.script(self.shard(name), stall())
        outcome = Future()

        def attempt():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=attempt)
        thread.start()
        try:
            self.host.wait_for(
                lambda: outcome.done() or any(r.sent > 0 for r in self.host.gets(self.shard(name)))
            )
            assert not outcome.done(), outcome.result()
            yield outcome
        finally:
            self.host.release()
            thread.join()


@pytest.fixture(scope="session")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture
def folder(store):
    return Place(fsspec.filesystem("file", auto_mkdir=True), str(store))


@pytest.fixture
def bucket(s3, store, monkeypatch):
    """An empty prefix on S3, as the default store."""
    url = f"{s3.url}/{uuid.uuid4().hex}"
    for name, value in (s3.environment() | {"SHARDWELL_STORE": url}).items():
        monkeypatch.setenv(name, value)
    return Place(s3.filesystem(), url)


ON_S3 = [pytest.mark.slow, pytest.mark.xdist_group("store-on-s3")]
folder_only = pytest.mark.parametrize("place", ["folder"], indirect=True)
"""For further cases of a behaviour that another test shows on S3 as well."""


@pytest.fixture(params=["folder", pytest.param("bucket", marks=ON_S3)])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def upstream(tmp_path):
    """It lists the shards a, b and c."""
    with serving(tmp_path / "upstream") as host:
        found = Upstream(host)
        found.publish("a", "b", "c")
        yield found
