"""One large file against the same generated rows in many files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import shardwell
from benchmarks.bench import MB, Bench, Row, expect

FILE_BYTES = 2_000 * MB
FILES = 32
TARGET = 1.3
_DOCUMENTS = 2_000
"""About 9 MB, so that no compressor sees one copy from the next."""

Write = Callable[[Path, range], None]
"""Writes these copies of the documents. Each row has its own number."""


def lines(bench: Bench, size: int = FILE_BYTES) -> Iterator[Row]:
    texts = _documents()
    quoted = [json.dumps(text) for text in texts]
    yield from _compare(
        bench, size, "jsonl", {"JSON Lines": partial(_lines, '{{"id":{},"text":{}}}', quoted)}
    )
    yield from _compare(bench, size, "text", {"text": partial(_lines, "{} {}", texts)})


def parquet(bench: Bench, size: int = FILE_BYTES) -> Iterator[Row]:
    texts = pa.array(_documents())
    writers: dict[str, Write] = {
        "Parquet in row groups of 1,000 rows": partial(_parquet, texts, 1_000),
        "Parquet in one row group": partial(_parquet, texts, 1 << 25),
    }
    yield from _compare(bench, size, "parquet", writers)


def _compare(bench: Bench, size: int, form: str, writers: dict[str, Write]) -> Iterator[Row]:
    """The first writer also makes the many files."""
    columns = 'text = "text"' if form == "text" else 'id = "int64"\ntext = "text"'
    write, digests, taken = next(iter(writers.values())), set(), {}
    with bench.fresh() as folder:
        folder.mkdir()
        write(folder / "probe", range(1))
        each = max(1, round(size / FILES / (folder / "probe").stat().st_size))
        for at in range(FILES):
            write(folder / f"many-{at:02}", range(at * each, (at + 1) * each))
        for at, writer in enumerate(writers.values()):
            writer(folder / f"one-{at}", range(FILES * each))

        def sync(files: str, rows: int = FILES * each * _DOCUMENTS) -> float:
            (folder / "a.toml").write_text(
                f'name = "a"\nformat = "{form}"\n[files]\ntrain = "{files}"\n[columns]\n{columns}\n'
            )
            with bench.fresh() as store:
                before = _platform_cpu()
                ran = bench.shardwell("sync", folder / "a.toml", "--store", store, "--json")
                taken[files] = ran.cpu_seconds + _platform_cpu() - before
                expect("The rows kept", ran.json["rows"]["kept"], rows)
                digests.add(_order(store))
            expect("The number of different orders", len(digests), 1)
            return ran.seconds

        sync("many-0[0-3]", 4 * each * _DOCUMENTS)  # The workers load the format's code.
        digests.clear()
        names = [f"one-{at}" for at in range(len(writers))]
        many, *ones = bench.medians(*(partial(sync, files) for files in ("many-*", *names)))
        for name, label, one in zip(names, writers, ones, strict=True):
            yield Row(
                f"One file of {(folder / name).stat().st_size / MB:,.0f} MB, {label}",
                f"{one:.1f} s ({taken[name]:.0f} CPU s); in {FILES} files {many:.1f} s "
                f"({taken['many-*']:.0f} CPU s)",
                f"{one / many:.2f}x",
                f"at most {TARGET}x",
                one <= TARGET * many,
            )


def _platform_cpu() -> float:
    """The seconds that the server and the workers have used."""
    return float(sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True)))


def _order(store: Path) -> str:
    """A digest of the rows' numbers, as they are stored."""
    revision, digest = shardwell.open("a", store), hashlib.sha256()
    for file in revision.files():
        with pq.ParquetFile(file) as stored:
            column = stored.schema_arrow.names[0]
            for batch in stored.iter_batches(2_000, columns=[column]):
                starts = (str(value)[:12].partition(" ")[0] + " " for value in batch[column].to_pylist())
                digest.update("".join(starts).encode())
    return digest.hexdigest()


def _documents() -> list[str]:
    rng = Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwé", k=rng.randint(2, 9))) for _ in range(20_000)]
    picked = iter(rng.choices(words, [1 / rank for rank in range(1, 20_001)], k=1_400 * _DOCUMENTS))
    return [" ".join(islice(picked, rng.randint(50, 1_300))) for _ in range(_DOCUMENTS)]


def _lines(template: str, texts: Sequence[str], path: Path, copies: range) -> None:
    with path.open("w", encoding="utf-8") as file:
        for copy in copies:
            file.writelines(template.format(*row) + "\n" for row in enumerate(texts, copy * _DOCUMENTS))


def _parquet(texts: pa.Array, group_rows: int, path: Path, copies: range) -> None:
    numbers = pa.arange(copies.start * _DOCUMENTS, copies.stop * _DOCUMENTS)
    table = pa.table({"id": numbers, "text": pa.chunked_array([texts] * len(copies))})
    pq.write_table(table, path, row_group_size=group_rows, use_dictionary=False)
