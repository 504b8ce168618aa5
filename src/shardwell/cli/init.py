"""`shardwell init`: a declaration drafted from the user's files."""

from __future__ import annotations

import argparse
import glob
import os
import re
import shlex
import tempfile
from functools import partial
from itertools import zip_longest
from pathlib import Path

from shardwell.cli.output import Output
from shardwell.datasets.declared import toml_text
from shardwell.datasets.declared.declaration import Declaration, check_name, to_document
from shardwell.datasets.declared.draft import Sample, guess
from shardwell.datasets.declared.files import check_entry, is_glob
from shardwell.datasets.registry import BUILT_IN
from shardwell.errors import DataError, UsageError
from shardwell.model.secrets import redact
from shardwell.model.settings import absolute, is_http
from shardwell.model.text import one_line
from shardwell.transfer.sample import first_bytes, whole_file
from shardwell.transfer.upstream import glob_files

SAMPLED_FILES = 6
_SPLITS = {"train": "train", "training": "train", "test": "test", "validation": "validation"}
_SPLITS |= dict.fromkeys(("valid", "val", "dev"), "validation")
_DATA_FILE = re.compile(r"\.(jsonl?|ndjson|csv|tsv|parquet)(\.(gz|zst|zstd|bz2|xz))?$", re.IGNORECASE)


def init(args: argparse.Namespace) -> Output:
    if args.output and os.path.lexists(args.output):
        raise _exists(args.output)
    name = check_name(args.name) if args.name else None
    try:
        entries = {entry: found for given in args.files for entry, found in _entries(given).items()}
        with tempfile.TemporaryDirectory(prefix="shardwell-") as folder:
            found = guess([_sample(location, Path(folder)) for location in _to_sample(entries)])
    except DataError as error:
        raise UsageError(str(error)) from None
    home = os.path.dirname(os.path.abspath(args.output)) if args.output else os.getcwd()
    files: dict[str, tuple[str, ...]] = {}
    for entry, locations in entries.items():
        split = _split_of(locations, home)
        files[split] = (*files.get(split, ()), _written(entry, home))
    name = name or _name_from(args.output, next(iter(entries.values()))[0])
    document = to_document(Declaration(name, found.format, files, found.schema, csv=found.csv))
    notes = ['Drafted from a sample. A "?" makes a column optional; a row that lacks any other is rejected.']
    notes += [one_line(doubt) for doubt in found.doubts]
    text = "".join(f"# {note}\n" for note in notes) + toml_text.dump(document)
    value = {"name": name, "path": args.output, "declaration": text, "warnings": list(found.doubts)}
    if not args.output:
        return Output(value, text.rstrip("\n"))
    _write(args.output, text)
    lines = [
        f"Wrote {args.output}.",
        *found.doubts,
        f"Check it, then run: shardwell sync {shlex.quote(args.output)}",
    ]
    return Output(value, "\n".join(lines))


def _entries(given: str) -> dict[str, list[str]]:
    """The absolute entries that an argument stands for, each with its files."""
    location = given if is_http(given) else absolute(given)
    check_entry(location if given else "", "FILE")
    if os.path.isdir(location):
        return _in_folder(location, given)
    if os.path.exists(location) or not is_glob(given):
        return {location: [location]}
    here = os.path.join(os.getcwd(), "")
    pattern = glob.escape(here) + location.removeprefix(here) if location.startswith(here) else location
    if not (found := [name for name in glob_files(pattern) if not os.path.basename(name).startswith(".")]):
        raise UsageError(f"No file matches {redact(given)}.")
    return _by_split(location, found, os.getcwd())


def _in_folder(folder: str, given: str) -> dict[str, list[str]]:
    """A pattern for each subfolder, split and kind of file, so that later files are picked up too."""
    entries: dict[str, list[str]] = {}
    for location in glob_files(f"{glob.escape(folder)}/**/*"):
        parent, name = os.path.split(location)
        if (ending := _DATA_FILE.search(name)) and "/." not in location[len(folder) :]:
            entries.setdefault(f"{parent}/*{ending[0]}", []).append(location)
    if not entries:
        raise UsageError(f"The folder {given} holds no JSON Lines, CSV, TSV or Parquet file.")
    parts = (_by_split(pattern, found, folder) for pattern, found in entries.items())
    return {entry: found for part in parts for entry, found in part.items()}


def _by_split(pattern: str, found: list[str], home: str) -> dict[str, list[str]]:
    """The files one by one where the pattern would mix splits."""
    if len({_split_of([location], home) for location in found}) > 1:
        return {location: [location] for location in found}
    return {pattern: found}


def _to_sample(entries: dict[str, list[str]]) -> list[str]:
    """Spread over the entries, since columns differ most between splits."""
    locations = [location for row in zip_longest(*entries.values()) for location in row if location]
    if len(locations) <= SAMPLED_FILES or 1 < len(entries) <= SAMPLED_FILES:
        return locations[:SAMPLED_FILES]
    return [locations[at * (len(locations) - 1) // (SAMPLED_FILES - 1)] for at in range(SAMPLED_FILES)]


def _sample(location: str, folder: Path) -> Sample:
    name = os.path.basename(redact(location).partition("?")[0] if is_http(location) else location)
    return Sample(name, partial(first_bytes, location), partial(whole_file, location, folder))


def _split_of(locations: list[str], home: str) -> str:
    """By a word in the name of every file, or a folder of that name just above it."""
    splits = set()
    for location in locations:
        folder, name = os.path.split(location.partition("?")[0].removeprefix(home + "/").lower())
        words = [*re.split(r"[^a-z]+", name), os.path.basename(folder)]
        splits.add(next((_SPLITS[word] for word in words if word in _SPLITS), "train"))
    return splits.pop() if len(splits) == 1 else "train"


def _written(entry: str, home: str) -> str:
    """Relative to the declaration where the two are near each other, so that they can move together."""
    if "://" in entry:
        return entry
    relative = os.path.relpath(entry, home)
    return entry if relative.startswith("../../") else relative


def _name_from(output: str | None, location: str) -> str:
    folder, file = os.path.split(location.partition("?")[0])
    for candidate in (os.path.basename(output or ""), file, *reversed(redact(folder).split("/")[-3:])):
        words = re.findall(r"[a-z0-9]+", candidate.lower().partition(".")[0])
        plain = (
            {*_SPLITS, "of", "part", "shard", "data"}
            if candidate != os.path.basename(output or "")
            else set()
        )
        name = "-".join(word for word in words if not plain or not (word in plain or word.isdigit()))[:60]
        if name:
            return f"my-{name}" if name in map(str.lower, BUILT_IN) else name
    return "my-dataset"


def _write(path: str, text: str) -> None:
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _exists(path) from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _exists(path: str) -> UsageError:
    return UsageError(f"{path} exists, and init never overwrites. Give another --output, or remove it first.")
