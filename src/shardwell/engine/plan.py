"""Plan: which shards a sync must build. It only reads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from shardwell.engine import audit
from shardwell.engine.audit import Finding, wanted_for
from shardwell.engine.build import Order
from shardwell.engine.holdings import StoredReceipts, ids, load_receipts, newest_manifest, receipts_of
from shardwell.engine.job import Job
from shardwell.engine.listing import hosts_of, list_shards, select
from shardwell.errors import DataError, HostDown, TransientError, UsageError
from shardwell.model.dataset import Shard
from shardwell.model.receipt import Receipt
from shardwell.model.work import Site
from shardwell.store import integrity, manifest
from shardwell.store.shelf import State
from shardwell.transfer.upstream import UpstreamHosts

_ORDERS_AT_ONCE = 5_000


@dataclass(frozen=True)
class Plan:
    job: Job
    hosts: UpstreamHosts
    held: StoredReceipts
    base: pa.Table
    """The receipts of the unfiltered config, whose files can stand in for a download."""
    listed: dict[str, Shard]
    selected: list[str]
    to_build: list[Shard]
    doubted: dict[str, Receipt]
    """Receipts that stand if their files turn out to have the same bytes."""
    outdated_base: frozenset[str]
    damaged: frozenset[str]
    """Paths of stored files that are missing or wrong."""
    damaged_shards: frozenset[str]
    unlisted: list[str]
    state: State
    warnings: tuple[str, ...]

    @property
    def size(self) -> int:
        """The shards that this sync answers for: the selected ones, and any others that it must rebuild."""
        return len({*self.selected, *(shard.id for shard in self.to_build)})

    def orders(self, shards: list[Shard] | None = None) -> Iterator[Order]:
        """Made as they are needed: there may be a million."""
        shards = self.to_build if shards is None else shards
        for start in range(0, len(shards), _ORDERS_AT_ONCE):
            group = shards[start : start + _ORDERS_AT_ONCE]
            bases = receipts_of(
                self.base, [shard.id for shard in group if shard.id not in self.outdated_base]
            )
            for shard in group:
                wanted, base = wanted_for(self.job, self.hosts, shard), bases.get(shard.id)
                usable = base and base.split == shard.split and audit.has_same_source(base, wanted)
                yield Order(shard, wanted, self.doubted.get(shard.id), base if usable else None)


def make_plan(job: Job, site: Site) -> Plan:
    hosts, state = hosts_of(job, site), job.shelf.state()
    held, base = _holdings(job), _base_receipts(job)
    listed, offline = _listing(job, hosts, base)
    published = [] if job.dataset.stages else held.published["shard"].to_pylist()
    unlisted = [] if offline else [shard for shard in published if shard not in listed]
    selected = _selected(job, listed, published)

    stored = manifest.files(
        pa.concat_tables([held.published, held.known]) if held.pending else held.published
    )
    if job.dataset.stages:
        # Steps look after their own intermediates, and need a shard's only when they run again.
        stored = pa.concat_tables(
            [manifest.outputs(held.published, *integrity.PUBLISHED), manifest.files(held.known)]
        )
    damaged, hash_cursor = audit.damaged_files(job, stored, state, site.check)
    outputs = manifest.files(held.known)
    damaged_shards = set(outputs["shard"].filter(pc.is_in(outputs["path"], ids(damaged))).to_pylist())
    if held.latest:
        damaged.update(integrity.wrong_hashes(job.shelf.files, integrity.documents_of(held.latest)))

    sound = _in_their_split(held.known, listed) - damaged_shards
    candidates = [shard for shard in selected if shard in sound]
    count = 0 if offline else job.options.audit
    audited, audit_cursor = audit.in_rotation(candidates, state.audit_cursor, count)
    audited += sorted(
        {failure.shard for failure in state.failures}.intersection(candidates).difference(audited)
    )
    doubted, outdated_base = _doubted(job, hosts, listed, receipts_of(held.known, audited), base)
    certain = audit.breaking_pins(held.known, job, hosts, listed) | _behind_base(held.known, base)
    doubted |= receipts_of(held.known, sorted(certain.intersection(candidates)))

    # A published shard must be rebuilt when it is outdated or damaged, also outside this selection.
    pruned = set(unlisted) if job.options.prune else set()
    wanted = dict.fromkeys(selected) | dict.fromkeys(shard for shard in published if shard not in pruned)
    needed = [shard for shard in wanted if shard not in sound or shard in doubted]
    gone = receipts_of(held.published, [shard for shard in needed if shard not in listed])
    return Plan(
        job=job,
        hosts=hosts,
        held=held,
        base=base,
        listed=listed,
        selected=selected,
        to_build=[listed.get(shard) or _shard_of(gone[shard]) for shard in needed],
        doubted=doubted,
        outdated_base=frozenset(outdated_base),
        damaged=frozenset(damaged),
        damaged_shards=frozenset(damaged_shards),
        unlisted=unlisted,
        state=msgspec.structs.replace(state, audit_cursor=audit_cursor, hash_cursor=hash_cursor),
        warnings=(*job.curation.warnings, *offline, *_unpinned(job, hosts, listed, selected)),
    )


def _holdings(job: Job) -> StoredReceipts:
    held = load_receipts(job.shard_shelf, job.shard_fingerprint)
    if not job.dataset.stages:
        return held
    latest, published = newest_manifest(job.shelf)
    return replace(held, latest=latest, published=published, pending=())


def _base_receipts(job: Job) -> pa.Table:
    base = replace(job.shelf, config=job.definition.base)
    if base == job.shelf or job.dataset.stages:
        return manifest.load(base, None)
    return load_receipts(base, job.base_fingerprint).known


def _listing(job: Job, hosts: UpstreamHosts, base: pa.Table) -> tuple[dict[str, Shard], list[str]]:
    """The shards, and a warning if they are only the base's because upstream cannot be listed."""
    try:
        return list_shards(job, hosts), []
    except (DataError, HostDown, TransientError) as error:
        if job.is_refresh or not base.num_rows:
            raise
        shards = list(map(Shard, *(base[name].to_pylist() for name in ("shard", "split", "locator"))))
        first = next(manifest.to_receipts(base.slice(0, 1)))
        if not audit.has_same_source(first, wanted_for(job, hosts, shards[0])):
            raise
        warning = f"{error} Only the shards that {job.definition.name}/{job.definition.base} holds were used."
        return {shard.id: shard for shard in shards}, [warning]


def _selected(job: Job, listed: dict[str, Shard], published: list[str]) -> list[str]:
    selections = job.selections
    if job.dataset.stages and (latest := job.shelf.latest()):
        # Steps make their revision from the selected shards alone, and a selection only adds.
        selections += job.shelf.tracking(latest).selections
    selected = select(listed, selections)
    if job.is_refresh and len(selected) < len(listed):
        followed = {*selected, *published}
        return [shard for shard in listed if shard in followed]
    if not selected:
        raise UsageError(
            f"--match {' '.join(job.options.match)} selects none of the {len(listed):,} shards. "
            f"A pattern must match a whole id, such as {next(iter(listed))}."
        )
    return selected


def _doubted(
    job: Job, hosts: UpstreamHosts, listed: dict[str, Shard], audited: dict[str, Receipt], base: pa.Table
) -> tuple[dict[str, Receipt], set[str]]:
    """The receipts that upstream does not confirm, and the shards for which the base is behind too."""

    def ask(receipt: Receipt) -> Finding:
        shard = listed[receipt.shard]
        return audit.audit(receipt, wanted_for(job, hosts, shard), hosts)

    findings = audit.ask_upstream(hosts, ask, list(audited.values()))
    doubted = {
        r.shard: r for r, found in zip(audited.values(), findings, strict=True) if found is not Finding.SAME
    }
    bases = list(receipts_of(base, list(doubted)).values())
    findings = audit.ask_upstream(hosts, ask, bases)
    return doubted, {r.shard for r, found in zip(bases, findings, strict=True) if found is Finding.DIFFERS}


def _in_their_split(known: pa.Table, listed: dict[str, Shard]) -> set[str]:
    """The known shards, but for those that the listing has moved to another split."""
    pairs = zip(known["shard"].to_pylist(), known["split"].to_pylist(), strict=True)
    return {shard for shard, split in pairs if shard not in listed or listed[shard].split == split}


def _behind_base(known: pa.Table, base: pa.Table) -> set[str]:
    """The shards whose base has been built again since."""
    newer = base["created"].take(pc.index_in(known["shard"], base["shard"]))
    return set(known["shard"].filter(pc.greater(newer, known["created"])).to_pylist())


def _unpinned(job: Job, hosts: UpstreamHosts, listed: dict[str, Shard], selected: list[str]) -> list[str]:
    if not hosts.pins.entries:
        return []
    sources = (source for shard in selected for source in job.dataset.sources(listed[shard]).values())
    bare = [source.path for source in sources if hosts.pins.find(source, hosts.mirror) is None]
    return [f"--checksums has no pin for {len(bare):,} of the files, such as {bare[0]}."] if bare else []


def _shard_of(receipt: Receipt) -> Shard:
    return Shard(receipt.shard, receipt.split, receipt.locator)
