"""`list` and `status`."""

from __future__ import annotations

import argparse
from datetime import UTC, datetime
from typing import Any

from shardwell.cli.output import Output, table
from shardwell.datasets import registry
from shardwell.errors import ShardwellError
from shardwell.model.settings import store_location
from shardwell.model.text import one_line, plural, size
from shardwell.store.shelf import Shelf, published

_CONFIGS = """\
Configs:  redpajama/sample, redpajama/<en|de|fr|es|it>-<head-middle|tail>-<snapshot, as 2023-06|all>
          dolma/<v1|v1_5|v1_5-sample|v1_6|v1_6-sample|v1_7>
Your own: `shardwell init FILE...` drafts a declaration for `shardwell sync FILE.toml`."""


def list_datasets(args: argparse.Namespace) -> Output:
    found = []
    for name in registry.known():
        try:
            dataset = registry.load(name, None, {})
            config, description = dataset.config, dataset.about.description
        except ShardwellError as error:
            config, description = registry.default_config(name), str(error)
        found.append({"name": name, "default_config": config, "description": description})
    rows = (
        (one["name"], one["default_config"], one_line(one["description"].partition(". ")[0].rstrip("."), 74))
        for one in found
    )
    return Output(found, f"{table(rows, ('DATASET', 'CONFIG', 'WHAT IT IS'))}\n\n{_CONFIGS}")


def status(args: argparse.Namespace) -> Output:
    store = store_location(args.store)
    found = [_status(shelf) for shelf in published(store)]
    if not found:
        return Output(found, f"The store at {store} is empty. `shardwell list` shows what can be synced.")
    rows = (
        (
            one["ref"],
            one["rows"],
            size(one["bytes"]),
            _gaps(one),
            _age(one["last_good_check"]),
            one["refresh"],
        )
        for one in found
    )
    errors = [
        f"{one['dataset']}: its last run failed. {one['last_error']}" for one in found if one["last_error"]
    ]
    header = ("REVISION", "ROWS", "SIZE", "GAPS", "LAST GOOD CHECK", "REFRESH")
    return Output(found, "\n".join([table(rows, header), *errors]))


def _status(shelf: Shelf) -> dict[str, Any]:
    commit, state = shelf.commit(shelf.numbers()[-1]), shelf.state()
    failures = state.failures if state.last_good_check else commit.failures
    refresh = "on hold" if shelf.on_hold(commit) else "on" if shelf.tracking(commit).refresh else "off"
    return {
        "dataset": str(shelf),
        "ref": f"{shelf}@{commit.number}",
        "rows": commit.rows.kept,
        "bytes": commit.size,
        "shards": commit.shards,
        "gaps": {
            "failed_shards": sum(not failure.stale for failure in failures),
            "stale_shards": sum(failure.stale for failure in failures),
            "unlisted_shards": state.unlisted,
            "rejected_rows": commit.rows.rejected,
            "damaged_files": len(state.damaged),
        },
        "last_good_check": state.last_good_check or commit.created,
        "last_error": state.last_error,
        "refresh": refresh,
        "pinned": shelf.pinned(),
    }


def _gaps(status: dict[str, Any]) -> str:
    gaps = [plural(count, kind.replace("_", " ")[:-1]) for kind, count in status["gaps"].items() if count]
    return ", ".join(gaps) or "none"


def _age(moment: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{plural(int(seconds // length), unit)} ago"
    return "just now"
