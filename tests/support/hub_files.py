"""Small generated files and cards for the Hub's stand-in."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import shardwell


def rows(name, count=3, **more):
    return [{"id": f"{name}-{row}", "score": row, **more} for row in range(count)]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), data := io.BytesIO())
    return data.getvalue()


def csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, line)) + "\n" for line in [rows[0], *map(dict.values, rows)])


def card(text="", **header):
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n{text}"


def stored(ref):
    """Each split's rows."""
    revision = shardwell.open(ref)
    return {split: revision.to_arrow(split).to_table().to_pylist() for split in revision.info.splits}
