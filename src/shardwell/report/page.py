"""The report: one HTML page that has no script and loads nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jinja2

from shardwell.errors import ShardwellError
from shardwell.info.fields import FIELD_HEADER, FIELD_NOTE, field_tables
from shardwell.info.lineage import made_from, step_lines
from shardwell.info.markup import web_address
from shardwell.info.wording import definition_flags, facts, funnel, percent, published_at
from shardwell.model.commit import Commit
from shardwell.model.secrets import redact
from shardwell.model.text import plural, printable, size
from shardwell.report.charts import Chart, chart_of
from shardwell.report.contents import Contents, load
from shardwell.report.diff import change_lines, compare_for_all, previous, shard_changes, total_lines
from shardwell.report.duplicates import evidence_of
from shardwell.report.samples import Cell, dropped_samples, sample_columns, sample_rejects
from shardwell.store.shelf import Shelf


@dataclass(frozen=True)
class FunnelLine:
    """A bar of the funnel. It starts where the rows that are left end."""

    kind: str
    rule: str
    rows: int
    share: float
    start: float


def report_html(shelf: Shelf, commit: Commit) -> str:
    contents = load(shelf, commit)
    samples, no_samples = _samples(contents)
    template = _environment().get_template("report.html.j2")
    return template.render(
        ref=contents.ref,
        commit=commit,
        published=published_at(commit),
        info=contents.info,
        homepage=web_address(contents.info.homepage),
        made_from=made_from(commit),
        recipe_steps=step_lines(commit, 400),
        dropped=dropped_samples(shelf, commit),
        options=" ".join(definition_flags(commit.tracking.definition)),
        facts=facts(commit.metadata, 400),
        columns=len(contents.schema),
        splits=[
            (name, f"{it.num_examples:,}", f"{it.num_shards:,}", size(it.num_bytes))
            for name, it in contents.info.splits.items()
        ],
        steps=_steps(commit),
        copies=evidence_of(contents),
        charts=_charts(contents),
        fields={"tables": field_tables(commit.metadata), "header": FIELD_HEADER, "note": FIELD_NOTE},
        samples=samples,
        no_samples=no_samples,
        rejects=sample_rejects(contents),
        change=_change(contents),
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shardwell.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"size": size, "plural": plural, "percent": percent, "grouped": "{:,}".format}
    return environment


def _samples(contents: Contents) -> tuple[dict[str, list[Cell]], str]:
    """And what to say if there are none."""
    try:
        return sample_columns(contents), "This revision has no rows."
    except ShardwellError as error:
        return {}, redact(str(error).replace(f"{contents.shelf.store}/", ""))


def _steps(commit: Commit) -> list[FunnelLine]:
    read = left = commit.rows.read
    whole = max(1, read)
    steps = [FunnelLine("read", "", read, read / whole, 0)]
    for name, rows in funnel(commit):
        left -= rows
        kind, _, rule = name.partition(": ")
        steps.append(FunnelLine(kind, rule, rows, rows / whole, left / whole))
    return [*steps, FunnelLine("kept", "", commit.rows.kept, commit.rows.kept / whole, 0)]


def _charts(contents: Contents) -> dict[str, list[Chart]]:
    types = contents.types
    return {
        name: [chart_of(it, types.get(it.leaf.name, "")) for it in split.features if not it.leaf.children]
        for name, split in contents.splits.items()
    }


def _change(contents: Contents) -> dict[str, Any] | None:
    old = previous(contents)
    if old is None:
        return None
    diff, shards = compare_for_all(old, contents), shard_changes(old, contents)
    return {
        "warnings": diff.encoding.warnings if diff.encoding else [],
        "totals": total_lines(diff),
        "schema": change_lines(diff.schema),
        "info": change_lines(diff.info),
        "features": [(it.feature, it.split, it.description) for it in diff.features],
        "moved": {(it.split, it.feature): it.description for it in reversed(diff.features)},
        "rows": diff.new.rows.kept - diff.old.rows.kept,
        "shards": {"added": shards.added, "changed": shards.changed, "removed": shards.removed},
    }
