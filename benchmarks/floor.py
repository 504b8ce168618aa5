"""The least that any loader must do: inflate, sha256 and zstd level 1 over the same bytes, on all cores."""

from __future__ import annotations

import hashlib
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import zstandard
from isal import isal_zlib

_PIECE = 1 << 20


def floor_seconds(mirror: Path) -> float:
    files = sorted(mirror.rglob("*.json.gz"), key=lambda file: -file.stat().st_size)
    start = time.monotonic()
    with ProcessPoolExecutor() as pool:
        list(pool.map(_pass_over, files))
    return time.monotonic() - start


def _pass_over(file: Path) -> None:
    digest, inflater = hashlib.sha256(), isal_zlib.decompressobj(31)
    compressor = zstandard.ZstdCompressor(level=1)
    with file.open("rb") as source:
        while piece := source.read(_PIECE):
            digest.update(piece)
            compressor.compress(inflater.decompress(piece))
