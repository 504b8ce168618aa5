"""`python -m benchmarks.tokens_apart JOB STORE`: what `tokens.py` measures in a process of its own."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import shardwell

_LENGTH, _BATCH = 2_048, 512
_READ_TOKENS = 200_000_000


def bare(store: str) -> list[float]:
    """Tokens and seconds, on all cores, with ids as NumPy arrays. Only encoding is timed."""
    import numpy as np
    from tokenizers import Tokenizer

    tokenizer, tokens, seconds = Tokenizer.from_pretrained("openai-community/gpt2").compile(), 0, 0.0
    for batch in shardwell.open("web", store).batches(batch_size=2_000, columns=["text"]):
        texts, start = batch["text"].to_pylist(), time.perf_counter()
        found = tokenizer.encode_batch(texts, add_special_tokens=False, encode_special_tokens=True)
        tokens += sum(len(np.from_dlpack(one.ids_dlpack)) + 1 for one in found)
        seconds += time.perf_counter() - start
    return [tokens, seconds]


def read(store: str, world_size: str) -> list[float]:
    """Tokens a second, after one step to warm up."""
    mixture = shardwell.mix({"a": 0.7, "b": 0.3}, _LENGTH, store=store)
    for file in (file for name in "ab" for file in shardwell.open(name, store).files()):
        Path(file).read_bytes()
    batches = mixture.batches(_BATCH, world_size=int(world_size))
    steps, start = _READ_TOKENS // next(batches).size, time.perf_counter()
    return [sum(next(batches).size for _ in range(steps)) / (time.perf_counter() - start)]


def open_huge(store: str) -> list[float]:
    """Seconds, and the most bytes that were ever resident, less those of the data files that are mapped."""
    import psutil

    start = time.perf_counter()
    batches = shardwell.mix({"a": 0.7, "b": 0.3}, _LENGTH, store=store).batches(_BATCH, start=1_000_000)
    next(batches)
    seconds = time.perf_counter() - start
    mapped = sum(one.rss for one in psutil.Process().memory_maps() if one.path.endswith(".bin"))
    # Not `ru_maxrss`, which a process inherits from the one that started it.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return [seconds, int(peak) * 1024 - mapped]


if __name__ == "__main__":
    print(json.dumps({"bare": bare, "read": read, "open": open_huge}[sys.argv[1]](*sys.argv[2:])))
