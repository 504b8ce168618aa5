"""The CPU time of whole syncs with our JSON Lines scanner, and with a library in its place.

    python -m benchmarks.scanner FOLDER [--repeat 3]

Each library gets a block at a time, and a block that it refuses takes the careful path, as doubted lines
do. Neither pays for finding undeclared keys. Syncs run inline in a warm process, on generated input.
"""

from __future__ import annotations

import argparse
import gc
import gzip
import json
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

import shardwell
from benchmarks import inputs
from benchmarks.bench import expect
from shardwell.formats.jsonl import Pick, fast
from shardwell.model.columns import is_json

_NULL = msgspec.Raw(b"null")
_Spans = list[tuple[int, int, float | None]]
_CHAT = """name = "chat"
format = "jsonl"
files.train = "chat.jsonl"
columns = { id = "int64", source = "string", messages = "list<struct<role: string, content: text>>" }
"""


class _Library:
    """Stands for `fast.BlockParser`."""

    def __init__(self, picks: Sequence[Pick], findings: object) -> None:
        self.picks = picks

    def parse(self, text: Any, start: int, size: int, most: int) -> tuple[Any, Any, list[pa.Array]]:
        ends = start + np.flatnonzero(text[start:size] == ord("\n"))[:most]
        lines = np.column_stack([np.append(start, ends[:-1] + 1), ends])
        with suppress(ValueError, pa.ArrowException):
            columns = self.columns(text.data[start : ends[-1] + 1])
            if len(columns[0]) == len(lines):
                return lines, np.ones(len(lines), bool), columns
        return lines, np.zeros(len(lines), bool), []

    def columns(self, block: memoryview) -> list[pa.Array]:
        raise NotImplementedError


class _Msgspec(_Library):
    """Typed structs, its quickest form. A key that is wanted both as text and as a value is decoded twice."""

    def __init__(self, picks: Sequence[Pick], findings: object) -> None:
        super().__init__(picks, findings)
        raw = {pick.path[0] for pick in picks if is_json(pick.field) or len(pick.path) > 1}
        self._outer = _decoder({p.path[0]: _python(p.field.type) for p in picks} | dict.fromkeys(raw))
        inner: dict[str, dict[str, Any]] = {}
        for pick in picks:
            if len(pick.path) > 1:
                inner.setdefault(pick.path[0], {})[pick.path[1]] = _Spans if pick.score else str
        self._inner = {key: _decoder(types) for key, types in inner.items()}
        self._raw = raw

    def columns(self, block: memoryview) -> list[pa.Array]:
        rows = self._outer.decode_lines(block)
        below = {key: list(map(it.decode, map(attrgetter(key), rows))) for key, it in self._inner.items()}
        columns = []
        for pick in self.picks:
            nested = len(pick.path) > 1
            values = list(map(attrgetter(pick.path[-1]), below[pick.path[0]] if nested else rows))
            if pick.score == "first":
                values = [spans[0][2] if spans else None for spans in values]
            elif pick.score == "sum":
                values = [sum(span[2] for span in spans) for spans in values]
            elif is_json(pick.field):
                values = [None if value == _NULL else bytes(value) for value in values]
            elif not nested and pick.path[0] in self._raw:
                values = list(map(msgspec.json.decode, values))
            columns.append(pa.array(values, pick.field.type))
        return columns


class _Arrow(_Library):
    """It cannot keep a value's JSON text, so those columns are left null, and it cannot read RedPajama."""

    def columns(self, block: memoryview) -> list[pa.Array]:
        schema = pa.schema(pick.field for pick in self.picks if not is_json(pick.field))
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block)),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        return [
            pa.nulls(len(table), pa.string()) if is_json(pick.field) else table[pick.field.name].chunk(0)
            for pick in self.picks
        ]


def _python(kind: pa.DataType) -> Any:
    return {pa.string(): str, pa.int64(): int}.get(kind, Any)


def _decoder(types: dict[str, Any]) -> msgspec.json.Decoder[Any]:
    fields = [
        (key, msgspec.Raw, _NULL) if kind is None else (key, kind | None, None) for key, kind in types.items()
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, gc=False))


def _write_chats(folder: Path, dolma: Path) -> Path:
    """Turns of 200 characters, cut from the generated documents."""
    with gzip.open(next(dolma.rglob("*.json.gz"))) as lines, (folder / "chat.jsonl").open("w") as out:
        for number, line in enumerate(lines):
            text = json.loads(line)["text"]
            for start in range(0, min(len(text), 3200), 800):
                turns = [
                    {"role": role, "content": text[start + 200 * at :][:200]}
                    for at, role in enumerate(["user", "assistant"] * 2)
                ]
                out.write(json.dumps({"id": number, "source": "generated", "messages": turns}) + "\n")
    (folder / "chat.toml").write_text(_CHAT)
    return folder / "chat.toml"


def _sync(parser: type, folder: Path, dataset: object, mirror: Path | None) -> tuple[float, list[str]]:
    """Its CPU seconds, and its files' names, which hold their hashes."""
    with tempfile.TemporaryDirectory(dir=folder) as store, patch.object(fast, "BlockParser", parser):
        start = time.process_time()
        ref = shardwell.sync(str(dataset), mirror=mirror, store=store, inline=True).ref
        return time.process_time() - start, [
            Path(file).name for file in shardwell.open(str(ref), store).files()
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="for about 400 MB of input, which is kept")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the least of (3)")
    args = parser.parse_args()
    folder = args.folder.resolve()
    gc.disable()  # Or it would walk msgspec's millions of lists.
    dolma, redpajama = inputs.dolma(folder, 1, 40_000), inputs.redpajama(folder, 1, 25_000)
    every: dict[str, type] = {"ours": fast.BlockParser, "msgspec": _Msgspec, "pyarrow.json": _Arrow}
    for work, dataset, mirror, names in [
        ("Dolma", "dolma/v1_7", dolma, list(every)),
        ("RedPajama", f"redpajama/{inputs.REDPAJAMA}", redpajama, ["ours", "msgspec"]),
        ("Chats", _write_chats(folder, dolma), None, list(every)),
    ]:
        _, files = _sync(every["ours"], folder, dataset, mirror)
        rounds = [{n: _sync(every[n], folder, dataset, mirror) for n in names} for _ in range(args.repeat)]
        expect("msgspec's output", rounds[0]["msgspec"][1], files)
        least = {name: min(each[name][0] for each in rounds) for name in names}
        told = (f"{name} {seconds:.2f} s ({seconds / least['ours']:.2f}x)" for name, seconds in least.items())
        print(f"{work}: {', '.join(told)}", flush=True)


if __name__ == "__main__":
    main()
