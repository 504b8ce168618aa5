"""A user's own dataset, from a TOML declaration."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa

from shardwell.datasets.declared import files, toml_text
from shardwell.datasets.declared.declaration import (
    USUAL_DELIMITERS,
    Declaration,
    changed_fields,
    from_document,
    to_document,
)
from shardwell.datasets.registry import known, only_config
from shardwell.errors import UsageError
from shardwell.model.dataset import Dataset, Input, Shard
from shardwell.model.ledger import Ledger
from shardwell.model.secrets import redact
from shardwell.model.settings import absolute

MAX_BYTES = 400_000
"""A declaration travels as a flow's parameter, and Prefect takes 512 kB of those."""


def load_declaration(path: str) -> str:
    """Check a declaration's file, and give its text in a form that no longer depends on where it was."""
    location = absolute(path)
    if "://" in location:
        raise UsageError(f"{redact(path)} is not a local file. Download the declaration, then give its path.")
    try:
        with open(location, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"The declaration {path} cannot be read: {error.strerror}. `shardwell init FILE` drafts one."
        ) from None
    try:
        if len(data) > MAX_BYTES:
            raise UsageError(f"it is over {MAX_BYTES // 1000} kB. Name many files by a glob or a listing.")
        declaration = from_document(toml_text.parse(toml_text.decode(data)))
        # Not checked again once recorded: a package installed later must not stop a refresh.
        if declaration.name in known():
            raise UsageError(f'name is "{declaration.name}", which an installed dataset has. Choose another.')
    except UsageError as error:
        raise UsageError(redact(f"{path}: {error}")) from None
    root = declaration.root
    if "://" not in root:
        root = os.path.join(os.path.dirname(location), os.path.expanduser(root))
    return toml_text.dump(to_document(replace(declaration, root=absolute(root))))


def declared(text: str, config: str | None, settings: Mapping[str, str]) -> Dataset:
    """The dataset of a text that `load_declaration` gave."""
    declaration = from_document(toml_text.parse(text))
    dataset = Dataset(
        name=declaration.name,
        about=declaration.about,
        schema=declaration.schema,
        list_shards=partial(files.list_shards, declaration.files, declaration.root or os.getcwd()),
        sources=files.sources,
        read=partial(_read, declaration),
        parsing={"format": declaration.format, **changed_fields(declaration.csv)},
    )
    return only_config(dataset, config, settings)


def _read(
    declaration: Declaration, shard: Shard, inputs: Mapping[str, Input], ledger: Ledger
) -> Iterator[pa.RecordBatch]:
    """Only the format at hand is imported, since every worker pays for that."""
    file, schema = inputs["data"], declaration.schema
    if declaration.format == "jsonl":
        from shardwell.formats.jsonl import read_jsonl

        return read_jsonl(file, schema, ledger)
    if declaration.format == "parquet":
        from shardwell.formats.parquet_reader import read_parquet

        return read_parquet(file, schema, ledger)
    from shardwell.formats.csv.reader import read_table

    return read_table(file, schema, ledger, declaration.csv, USUAL_DELIMITERS[declaration.format])
