"""A dataset for a plugin, whose shard kills the process that reads it if it begins with "kill"."""

import os
import signal

import pyarrow as pa

from shardwell.datasets import Dataset, Shard, Source, read_jsonl

_SCHEMA = pa.schema([("text", pa.string())])


def _read(shard, files, ledger):
    if files["rows"].path().read_bytes().startswith(b"kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    return read_jsonl(files["rows"], _SCHEMA, ledger)


DEADLY = Dataset(
    name="deadly",
    schema=_SCHEMA,
    list_shards=lambda upstream: map(Shard, upstream.lines(Source("listing.txt"))),
    sources=lambda shard: {"rows": Source(shard.id)},
    read=_read,
)


def install(folder):
    """Make `folder` an entry for the module path that registers the dataset."""
    about = folder / "deadly-1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: deadly\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[shardwell.datasets]\ndeadly = deadly_plugin:DEADLY\n")
    (folder / "deadly_plugin.py").symlink_to(__file__)
    return folder
