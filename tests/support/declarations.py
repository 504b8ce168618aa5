"""Writing a user's files and their declaration, and reading back what a sync made of them."""

import gzip
import json

import zstandard

import shardwell

REVIEWS = """\
name = "reviews"
format = "jsonl"
[files]
train = ["data/*.jsonl.gz"]
[columns]
text = "string"
stars = "int64?"     # optional
"""
_PACKERS = {".gz": lambda data: gzip.compress(data, mtime=0), ".zst": zstandard.compress}


def write(path, content):
    """Text, bytes, or rows for JSON Lines, compressed as the name says."""
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_PACKERS.get(path.suffix, bytes)(data))
    return path


def with_files(files, top=""):
    """The declaration of the reviews with other lines under [files]."""
    return top + REVIEWS.replace('train = ["data/*.jsonl.gz"]', files)


def sync(target, **options):
    return shardwell.sync(target, inline=True, **options)


def rows_of(ref, split=None):
    return [tuple(row.values()) for row in shardwell.open(ref).to_arrow(split).to_table().to_pylist()]


def texts_of(ref, split=None):
    return [row[0] for row in rows_of(ref, split)]
