"""A dataset for a plugin, whose shards do to their worker what their text says.

kill    kills it at once, every time
mute    is built, but the first worker to read it sends no more events, and leaves its id in the link `muted`
wait    is built once that worker is dead
"""

import os
import signal
import time

import psutil
import pyarrow as pa

from shardwell.datasets import Dataset, Shard, Source, read_jsonl

_SCHEMA = pa.schema([("text", pa.string())])


def _read(shard, files, ledger):
    path = files["rows"].path()
    text, muted = path.read_text(), path.with_name("muted")
    if text.startswith("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if '"mute"' in text and not muted.is_symlink():
        import prefect.task_engine

        prefect.task_engine.emit_task_run_state_change_event = lambda **_: None
        muted.symlink_to(str(os.getpid()))
    while '"wait"' in text and (not muted.is_symlink() or psutil.pid_exists(int(os.readlink(muted)))):
        time.sleep(0.05)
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
