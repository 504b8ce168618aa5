"""Tokenising beside datatrove and bare `tokenizers`, and reading mixtures."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import shardwell
from benchmarks import web
from benchmarks.bench import MB, Bench, Row, expect, run
from tests.support.tokens import inflate

_TOKENIZER = "openai-community/gpt2"
_SHARDS, _PAGES = 16, 30_000
_PEER_SHARDS, _PEER_PAGES = 2, 10_000


def tokenize(bench: Bench) -> Iterator[Row]:
    """datatrove gets the first pages of the same input, and rates are compared."""
    if not web.available():
        return
    pages, fewer = web.pages(bench, _SHARDS, _PAGES), web.pages(bench, _PEER_SHARDS, _PEER_PAGES)
    with bench.fresh() as store:
        bench.shardwell("sync", pages / "web.toml", "--store", store)
        counted = {}

        def ours(name: str, source: str, top: str = "") -> float:
            ran = bench.shardwell("sync", _recipe(store, name, source, top), "--store", store)
            counted[name] = shardwell.open(name, store).info.metadata["tokens"]
            bench.shardwell("remove", name, "--store", store)
            return counted[name] / ran.seconds

        def bare() -> float:
            counted["bare"], seconds = _apart("bare", store)
            return counted["bare"] / seconds

        def datatrove() -> float:
            with bench.fresh() as out:
                done = web.datatrove("tokenize", fewer, out)
                expect("datatrove's count of pages", done.rows, _PEER_SHARDS * _PEER_PAGES)
                return sum(file.stat().st_size for file in out.glob("*.ds")) / 2 / done.seconds

        # Under another name, so that it cannot start from the stored copy.
        raw = store.with_name("raw.toml")
        declaration = (pages / "web.toml").read_text().replace('"web"', '"raw"')
        raw.write_text(declaration.replace('"web-*', f'"{pages}/web-*'))
        stored, streamed, library, peer = bench.medians(
            lambda: ours("stored", "web"),
            lambda: ours("streamed", raw.name, "keep_source = false\n"),
            bare,
            datatrove,
        )
    expect("The counts of tokens", set(counted.values()), {counted["bare"]})
    work = f"Tokenize {_SHARDS * _PAGES:,} generated pages ({counted['bare'] / 1e6:,.0f} M tokens) with gpt2"
    yield Row(
        f"{work}, from .jsonl.gz",
        f"{streamed / 1e6:.1f} M tokens/s; datatrove {peer / 1e6:.2f} on {_PEER_SHARDS * _PEER_PAGES:,}",
        f"{streamed / peer:.1f}x datatrove",
        "15x",
        streamed >= 15 * peer,
    )
    yield Row(
        f"{work}, from the store",
        f"{stored / 1e6:.1f} M tokens/s; bare tokenizers {library / 1e6:.1f} on text in memory",
        f"{library / stored:.2f}x its time",
        "2x",
        library <= 2 * stored,
    )


def mixture(bench: Bench) -> Iterator[Row]:
    if not web.available():
        return
    with bench.fresh() as store:
        bench.shardwell("sync", web.pages(bench, 8, 5_000) / "web.toml", "--store", store)
        for name in ("a", "b"):
            bench.shardwell("sync", _recipe(store, name, "web"), "--store", store)
        for world_size in (1, 64):
            (rate,) = bench.medians(lambda: _apart("read", store, world_size)[0])  # noqa: B023
            work = f"Read a mixture of two in one process, as one rank of {world_size}"
            yield Row(work, f"{rate / 1e6:,.0f} M tokens/s", "", "50 M", rate >= 50e6)
        for parts, documents in ((500, 1_010_000), (17_000, 30_000)):
            tokens = sum(inflate(shardwell.open(name, store), parts, documents) for name in ("a", "b"))
            seconds, memory = max(_apart("open", store) for _ in range(bench.repeat))
            yield Row(
                f"Open {tokens / 1e12:.2f} T simulated tokens in {2 * parts:,} parts, fetch step 1,000,000",
                f"{seconds:.2f} s with imports, {memory / MB:.0f} MB beside mapped files",
                target="2 s, 300 MB",
                met=seconds < 2 and memory < 300 * MB,
            )


def _recipe(store: Path, name: str, source: str, top: str = "") -> Path:
    path = store.with_name(f"{name}.toml")
    step = f'[[step]]\nuse = "tokenize"\ntokenizer = "{_TOKENIZER}"\n'
    path.write_text(f'name = "{name}"\nfrom = "{source}"\n{top}{step}')
    return path


def _apart(job: str, *arguments: object) -> list[float]:
    return list(run([sys.executable, "-m", "benchmarks.tokens_apart", job, *arguments]).json)
