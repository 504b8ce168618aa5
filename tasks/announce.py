"""What a run leaves in Prefect: artifacts for people, events for their alerts."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event

from shardwell.info.markup import inline, table
from shardwell.model.result import Refreshed, SyncResult
from shardwell.model.text import plural, size
from shardwell.reading.refs import find_commit
from shardwell.report.artifacts import revision_markdown

_MOST_FAILURES = 1_000


def announce(dataset: str, store: str | None, result: SyncResult) -> None:
    log = get_run_logger()
    for warning in result.warnings:
        log.warning("%s", warning)
    if result.ref:
        log.info(
            "%s %s: %s.",
            "Published" if result.changed else "Nothing changed in",
            result.ref,
            plural(result.rows.kept, "row"),
        )
    with _recording(dataset):
        _emit_events(dataset, result)
        if result.failures:
            rows = [
                {
                    "shard": failure.shard,
                    "error": failure.error,
                    "keeps old rows": "yes" if failure.stale else "no",
                }
                for failure in result.failures[:_MOST_FAILURES]
            ]
            title = f"{plural(len(result.failures), 'failed shard')} of {inline(dataset)}"
            create_table_artifact(rows, key=artifact_key("failed-shards", dataset), description=title)
        if result.ref:
            text = revision_markdown(*find_commit(result.ref, store))
            create_markdown_artifact(
                text, artifact_key("dataset-info", dataset), f"DatasetInfo of {inline(result.ref)}"
            )


def announce_refresh(outcomes: Sequence[Refreshed]) -> None:
    header = ("Dataset", "Outcome", "Revision", "Shards", "Rows", "Downloaded", "Note")
    text = table(header, map(_refresh_row, outcomes), right=(4, 5))
    with _recording("the refresh"):
        create_markdown_artifact(
            text if outcomes else "The store has nothing to refresh.",
            "nightly-refresh",
            "What the refresh changed",
        )


def _refresh_row(one: Refreshed) -> tuple[str, ...]:
    result = one.result
    notes = [
        result.error or one.reason,
        plural(len(result.failures), "failed shard") if result.failures else "",
        plural(len(result.unlisted), "unlisted shard") if result.unlisted else "",
    ]
    restored = f"{result.restored:,} restored" if result.restored else ""
    return (
        one.dataset,
        one.status,
        result.ref.rpartition("@")[2] if result.ref else "",
        str(result.changes) if result.changed else restored,
        f"{result.rows.kept:,}" if result.ref else "",
        size(result.downloaded_bytes),
        "; ".join(filter(None, notes)),
    )


@contextmanager
def _recording(what: str) -> Iterator[None]:
    """The store already has the outcome, so trouble with Prefect here is only logged."""
    try:
        yield
    except Exception as error:
        get_run_logger().warning("The artifacts of %s could not be recorded: %s", what, error)


def artifact_key(kind: str, dataset: str) -> str:
    """Stable for a config. Where Prefect's alphabet would make two names one, a hash keeps them apart."""
    plain = re.sub(r"[^a-z0-9]+", "-", dataset.lower()).strip("-")
    exact = re.fullmatch(r"[a-z0-9]+/[a-z0-9]+(-[a-z0-9]+)*", dataset)
    return (
        f"{kind}-{plain}" if exact else f"{kind}-{plain}-{hashlib.sha256(dataset.encode()).hexdigest()[:6]}"
    )


def _emit_events(dataset: str, result: SyncResult) -> None:
    resource = {"prefect.resource.id": f"shardwell.dataset.{dataset}", "prefect.resource.name": dataset}
    payload = result.as_dict()
    payload |= {name: payload[name][:20] for name in ("failures", "unlisted")} | {"metadata": {}}
    happened = {
        "published": result.changed,
        "failed": result.error is not None,
        "drifted": bool(result.drift),
    }
    for name in (name for name, did in happened.items() if did):
        emit_event(f"shardwell.dataset.{name}", resource, payload=payload)
