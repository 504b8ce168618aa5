"""Publish: write a revision's folder, then create its commit."""

from __future__ import annotations

import hashlib
from contextlib import suppress

import msgspec

from shardwell.engine.gate import Draft, check_drift
from shardwell.engine.job import digest
from shardwell.engine.mirrors import format_for
from shardwell.engine.plan import Plan
from shardwell.engine.request import tracking_of
from shardwell.errors import ShardwellError
from shardwell.info.documents import describe
from shardwell.model.commit import Commit, DataFile, Tracking
from shardwell.model.result import Failure
from shardwell.store import manifest, receipts
from shardwell.store.revisions import commit_revision, new_directory, now

_MOST_FAILURES = 10_000


def publish(
    plan: Plan, draft: Draft, failures: tuple[Failure, ...], statistics: bytes | None
) -> tuple[Commit | None, tuple[str, ...]]:
    """The new commit, or None when another run published first; and any drift that was accepted."""
    job, table = plan.job, draft.table
    number = plan.held.latest.number + 1 if plan.held.latest else 1
    outputs = manifest.outputs(table, "data", "asset")
    files = list(map(DataFile, *(outputs[name].to_pylist() for name in DataFile.__struct_fields__)))
    tracking = record(plan, number)
    commit = Commit(
        format=max(job.dataset.store_format, format_for(tracking)),
        number=number,
        directory=new_directory(number),
        created=now(),
        fingerprint=job.fingerprint,
        about=digest(job.dataset.about),
        file_format=job.dataset.file_format,
        shards=len(plan.selected) if job.dataset.stages else table.num_rows,
        size=sum(file.size for file in files if file.kind == "data"),
        rows=draft.rows,
        dropped=draft.dropped,
        changes=draft.changes,
        failures=failures[:_MOST_FAILURES],
        metadata=draft.metadata,
        tracking=tracking,
    )
    documents = describe(
        dataset=job.dataset,
        config=job.shelf.config,
        schema=job.curation.schema,
        commit=commit,
        files=files,
        download_size=manifest.total(manifest.files(table, "inputs")["size"]),
        statistics=statistics,
    )
    drift = check_drift(plan, draft, documents["dataset_info.json"])
    documents |= dict.fromkeys(manifest.COPIES, manifest.encode(table))
    documents["files.json"] = msgspec.json.encode(files)
    documents["schema.arrow"] = job.curation.schema.serialize().to_pybytes()
    if statistics is not None:
        documents["statistics.bin"] = statistics
    published = commit_revision(job.shelf, commit, documents)
    if published:
        absorbed = {*plan.held.pending, *(shard.id for shard in plan.to_build)}
        shards = table["shard"].to_pylist()
        # The revision stands whatever happens now, and `gc` removes any receipt that is left.
        with suppress(ShardwellError):
            receipts.discard(job.shelf, shards if job.dataset.stages else absorbed.intersection(shards))
    return published, drift


def record(plan: Plan, revision: int) -> Tracking:
    """How to refresh this config. The pins are copied in, so that a refresh needs no file of the user's."""
    job, latest, path = plan.job, plan.held.latest, None
    if plan.hosts.pins.entries and not job.is_refresh:
        text = plan.hosts.pins.as_text().encode()
        path = f"checksums/{hashlib.sha256(text).hexdigest()[:16]}.tsv"
        if job.shelf.files.size(path) != len(text):
            job.shelf.files.write(path, text)
    return tracking_of(job, job.shelf.tracking(latest) if latest else None, path, revision)
