"""Peak memory of a sync of one large generated JSON array."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.bench import MB, Bench, Ran, Row, expect

ARRAY_BYTES = 2_000 * MB
LIMIT_BYTES = 600 * MB
_RUN_RECORDS = 5_000
"""About 10 MB, so that no compressor sees one copy from the next."""
_DECLARATION = """\
name = "array"
format = "json"
[files]
train = "array.json"
[columns]
id = "string"
score = "float64"
messages = "list<struct<role: string, content: text>>"
"""


def write_array(path: Path, size: int) -> int:
    """Conversations, indented as `json.dump` writes them. Gives their number."""
    rng = Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwé\n", k=rng.randint(2, 9))) for _ in range(10_000)]

    def record() -> dict[str, object]:
        roles = ("user", "assistant") * rng.randint(1, 3)
        texts = (" ".join(rng.choices(words, k=int(rng.lognormvariate(3.5, 1)))) for _ in roles)
        messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
        return {"id": rng.randbytes(10).hex(), "score": rng.random(), "messages": messages}

    run = json.dumps([record() for _ in range(_RUN_RECORDS)], indent=1)[1:-1].encode()
    copies = -(-size // len(run))
    with path.open("wb") as file:
        for at in range(copies):
            file.write((b"," if at else b"[") + run)
        file.write(b"]")
    return copies * _RUN_RECORDS


def json_array(bench: Bench, size: int = ARRAY_BYTES) -> Iterator[Row]:
    """With --inline, so that one process does it all and its peak is the sync's."""
    with bench.fresh() as folder:
        folder.mkdir()
        records = write_array(folder / "array.json", size)
        (folder / "array.toml").write_text(_DECLARATION)
        runs: list[Ran] = []

        def once() -> float:
            with bench.fresh() as store:
                ran = bench.shardwell("sync", folder / "array.toml", "--store", store, "--inline", "--json")
            expect("The rows kept", ran.json["rows"]["kept"], records)
            runs.append(ran)
            return ran.seconds

        (seconds,) = bench.medians(once)
    peak, cpu = max(ran.peak_bytes for ran in runs), median(ran.cpu_seconds for ran in runs)
    measured = f"{peak / MB:,.0f} MB at its peak, {seconds:.0f} s, {cpu:.0f} CPU s"
    target = f"under {LIMIT_BYTES // MB} MB"
    yield Row(f"One JSON array of {size / MB:,.0f} MB", measured, target=target, met=peak < LIMIT_BYTES)
