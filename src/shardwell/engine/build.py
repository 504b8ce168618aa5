"""Build one shard: download, verify, parse, write, receipt. Safe to repeat and to kill."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import msgspec

from shardwell.engine.job import Job
from shardwell.engine.rows import BaseUnusable, Keep, rows_of_base, write_rows
from shardwell.engine.scratch import disk_errors, downloads_folder, scratch_folder
from shardwell.errors import Cancelled, CorruptFile, DataError, ShardwellError, StoreError
from shardwell.model.dataset import Shard
from shardwell.model.ledger import Ledger
from shardwell.model.receipt import InputFile, OutputFile, Receipt
from shardwell.model.secrets import redact
from shardwell.model.settings import is_local
from shardwell.model.work import Site
from shardwell.store import receipts
from shardwell.store.outputs import keep_file
from shardwell.transfer.fetch import Fetch, FileRequest
from shardwell.transfer.retry import HostAccess


@dataclass(frozen=True)
class Order:
    shard: Shard
    wanted: tuple[FileRequest, ...]
    previous: Receipt | None = None
    """Stands if the files turn out to have the same bytes."""
    base: Receipt | None = None
    """The same shard, unfiltered, in the store."""


@dataclass(frozen=True)
class Built:
    receipt: Receipt
    downloaded: int = 0
    reused: bool = False


def build_shard(job: Job, order: Order, site: Site) -> Built:
    try:
        built = _from_base(job, order, site) or _from_upstream(job, order, site)
    except ShardwellError:
        raise
    except Exception as error:  # A dataset's own code may raise anything. It fails this shard, not the run.
        raise DataError(redact(f"{type(error).__name__}: {error}")) from error
    receipts.save(job.shard_shelf, built.receipt)
    return built


def _from_base(job: Job, order: Order, site: Site) -> Built | None:
    base = order.base
    if base is None:
        return None
    if order.previous and _same_bytes(order.previous, base.inputs):
        return Built(_renewed(order.previous, base.inputs), reused=True)

    def produce(ledger: Ledger, scratch: Path) -> Keep:
        return write_rows(
            job, order.shard, rows_of_base(job, base, ledger, scratch, site), ledger, scratch, site
        )

    try:
        return Built(_receipt(job, order.shard, produce, lambda: base.inputs))
    except BaseUnusable:
        return None


def _from_upstream(job: Job, order: Order, site: Site) -> Built:
    try:
        return _fetch_and_build(job, order, site)
    except CorruptFile:
        if all(is_local(url) for wanted in order.wanted for url in wanted.urls):
            raise
        # Damage in transit and a broken file look the same, until the second download.
        return _fetch_and_build(job, order, site)


def _fetch_and_build(job: Job, order: Order, site: Site) -> Built:
    access, downloads = HostAccess(site, job.options.max_connections), downloads_folder(job.shelf)
    files = {wanted.role: Fetch(wanted, downloads, access) for wanted in order.wanted}
    keep_downloads = True  # Unless the shard is done with, so that the next try resumes them.
    try:
        with disk_errors(job.shelf):
            receipt, reused = _build(job, order, files, site)
            for file in files.values() if job.options.keep_downloads else ():
                file.give_name()
        keep_downloads = job.options.keep_downloads
        return Built(receipt, sum(file.downloaded for file in files.values()), reused)
    except DataError:
        keep_downloads = False
        raise
    finally:
        for file in files.values():
            file.close(keep=keep_downloads)


def _build(job: Job, order: Order, files: Mapping[str, Fetch], site: Site) -> tuple[Receipt, bool]:
    def inputs() -> tuple[InputFile, ...]:
        return tuple(file.confirm() for file in files.values())

    if order.previous and _same_bytes(order.previous, inputs()):
        return _renewed(order.previous, inputs()), True
    produce = partial(_parse, job, order.shard, files, site)
    try:
        return _receipt(job, order.shard, produce, inputs), False
    except (Cancelled, StoreError):
        raise
    except Exception:
        # What went wrong with a download explains more than what the parser made of it.
        for file in files.values():
            file.result()
        restarted = [file for file in files.values() if file.forget_stale_reads()]
        inputs()
        if not restarted:
            raise
    return _receipt(job, order.shard, produce, inputs), False


def _parse(
    job: Job, shard: Shard, files: Mapping[str, Fetch], site: Site, ledger: Ledger, scratch: Path
) -> Keep:
    if job.dataset.read:
        return write_rows(job, shard, job.dataset.read(shard, files, ledger), ledger, scratch, site)
    from shardwell.engine.steps import unpack_shard

    outputs = unpack_shard(job, shard, files, ledger, scratch, site)
    return lambda: outputs


def _receipt(
    job: Job,
    shard: Shard,
    produce: Callable[[Ledger, Path], Keep],
    inputs: Callable[[], tuple[InputFile, ...]],
) -> Receipt:
    with scratch_folder(job) as scratch:
        rejects = scratch / "rejects.jsonl"
        with ExitStack() as stack:
            # Opened at the first rejected line, since most shards have none.
            opened = cache(lambda: stack.enter_context(rejects.open("wb")))
            ledger = Ledger(shard.id, lambda line: opened().write(line))
            keep = produce(ledger, scratch)
        verified = inputs()
        if ledger.read and ledger.rejected == ledger.read:
            raise DataError(f"None of its {ledger.read:,} rows can be used. The first: {ledger.first_reject}")
        outputs = keep()
        if ledger.rejected:
            outputs.append(_keep_rejects(job, shard, rejects))
    rows = ledger.rows(sum(file.rows for file in outputs))
    if not rows.balanced:
        raise DataError(
            f"Its rows do not add up, which is a fault in the parser of {job.definition.name}: {rows}."
        )
    return Receipt(
        shard=shard.id,
        split=shard.split,
        locator=redact(shard.locator),
        fingerprint=job.shard_fingerprint,
        created=time.time(),
        inputs=verified,
        outputs=tuple(outputs),
        rows=rows,
        dropped={reason: count for reason, count in ledger.dropped.items() if count},
        metadata=ledger.metadata,
    )


def _keep_rejects(job: Job, shard: Shard, file: Path) -> OutputFile:
    output = keep_file(job.shard_shelf.files, "rejects", shard.id, file)
    if job.shard_shelf == job.shelf:
        return output
    return msgspec.structs.replace(output, path=f"../{job.shard_shelf.config}/{output.path}")


def _same_bytes(receipt: Receipt, inputs: tuple[InputFile, ...]) -> bool:
    return [(file.role, file.sha256) for file in receipt.inputs] == [
        (file.role, file.sha256) for file in inputs
    ]


def _renewed(receipt: Receipt, inputs: tuple[InputFile, ...]) -> Receipt:
    """With today's validators, so that the next audit has nothing to doubt."""
    return msgspec.structs.replace(receipt, inputs=inputs, created=time.time())
