"""A revision as Markdown, for an artifact in Prefect's UI."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from shardwell.info import markup
from shardwell.info.card import facts_section, failure_table, funnel_table, split_table, steps_section
from shardwell.info.fields import FIELD_HEADER, FIELD_NOTE, field_tables
from shardwell.info.lineage import made_from
from shardwell.info.statistics.profile import Profile
from shardwell.info.wording import definition_flags, number, percent, published_at, stored_size
from shardwell.model.commit import Commit
from shardwell.model.text import one_line, plural
from shardwell.report.contents import Contents, load
from shardwell.report.diff import change_lines, compare_for_all, previous, total_lines
from shardwell.store.shelf import Shelf

_MOST_FEATURES = 300
"""Over all splits. Every run stores its artifact in Prefect's database."""
_MOST_CHANGES = 30


def revision_markdown(shelf: Shelf, commit: Commit) -> str:
    contents = load(shelf, commit)
    info, flags = contents.info, " ".join(definition_flags(commit.tracking.definition))
    parts = [
        f"# {markup.inline(contents.ref)}",
        *markup.paragraphs(info.description),
        f"**{plural(commit.rows.kept, 'row')}** from {plural(commit.shards, 'shard')}: "
        f"{stored_size(info, commit)}. Version {info.version}, published {published_at(commit)}.",
        f"Made from {markup.inline(made_from(commit))}." if commit.lineage else "",
        flags and f"Options: {markup.code(flags)}",
        "## Splits",
        split_table(info),
        *steps_section(commit),
        "## Where the rows went",
        *funnel_table(commit),
        *failure_table(commit),
        "## Changes",
        *_changes(contents),
        *facts_section(commit),
        *_statistics(contents),
        *_fields(commit),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _changes(contents: Contents) -> list[str]:
    commit = contents.commit
    if commit.number == 1:
        return ["This is the first revision."]
    parts = [
        f"A rollback to revision {commit.rollback_of}." if commit.rollback_of else "",
        f"Shards since revision {commit.number - 1}: {commit.changes}.",
    ]
    if old := previous(contents):
        diff = compare_for_all(old, contents)
        parts += map(markup.inline, diff.encoding.warnings if diff.encoding else ())
        tables: dict[tuple[str, ...], Sequence[Sequence[str]]] = {
            ("Total", "Before", "After", "Change"): total_lines(diff),
            ("Column", "Before", "After"): change_lines(diff.schema),
            ("Info", "Before", "After"): change_lines(diff.info),
            ("Moved feature", "Split", "How"): [
                (it.feature, it.split, it.description) for it in diff.features
            ],
        }
        for header, rows in tables.items():
            if rows:
                parts.append(markup.table(header, rows[:_MOST_CHANGES]))
                parts.append(_more(len(rows) - _MOST_CHANGES, "diff"))
    return parts


def _statistics(contents: Contents) -> list[str]:
    header = ["Feature", "Missing", "Distinct", "Min", "Median", "Mean", "Max", "Type", "Top values"]
    parts, room, types = [], _MOST_FEATURES, contents.types
    for name, split in contents.splits.items():
        features = [it for it in split.features if not it.leaf.children]
        if room > 0:
            rows = [_row(it, types.get(it.leaf.name, "")) for it in features[:room]]
            parts += [f"## Statistics of {markup.inline(name)}", markup.table(header, rows, range(1, 7))]
        room -= len(features)
    note = "For strings, the figures are lengths in bytes. ≈ marks an estimate."
    return [*parts, note, _more(-room, "report")] if parts else []


def _fields(commit: Commit) -> list[str]:
    parts = []
    for split, rows in field_tables(commit.metadata).items():
        parts += [f"## Fields of {split}", markup.table(FIELD_HEADER, rows, range(1, 7))]
    return [*parts, FIELD_NOTE] if parts else []


def _row(profile: Profile, type: str) -> list[str]:
    figures = [""] * 4
    if spread := profile.distribution:
        moments = profile.moments
        values = (moments.minimum, spread.quantiles([0.5])[0], moments.mean, moments.maximum)
        figures = [number(value, profile.leaf.unit) for value in values]
        figures[1] = ("" if spread.exact else "≈") + figures[1]
    distinct = "" if profile.distinct is None else f"{'≈' if profile.undercount else ''}{profile.distinct:,}"
    top = islice(profile.top.items(), 3) if profile.is_categorical else ()
    shares = ", ".join(
        f"{one_line(text, 30) or '(empty)'} ({percent(n / profile.moments.count)})" for text, n in top
    )
    return [profile.leaf.name, percent(profile.blank_share), distinct, *figures, type, shares]


def _more(count: int, command: str) -> str:
    return f"And {count:,} more, which `shardwell {command}` shows." if count > 0 else ""
