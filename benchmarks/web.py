"""Generated web pages, and datatrove's text steps on them. Both come from `../shared/tools`."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import inputs
from benchmarks.bench import ROOT, Bench, run

_PEERS = ROOT / ".tools/peers/bin/python"
_BASELINE = inputs.TOOLS / "text_baseline.py"


@dataclass(frozen=True)
class Baseline:
    seconds: float
    """Wall time, without datatrove's imports."""
    rows: int
    """Those that it kept."""


def available() -> bool:
    return _BASELINE.exists() and inputs.has_tools()


def pages(bench: Bench, shards: int, documents: int) -> Path:
    """A folder of `web-NNNN.jsonl.gz`, declared by its `web.toml`. A page has about 4.3 kB of text.

    A smaller size gives the first shards of a larger one, and the first rows of its first shard.
    """
    return inputs._workload(bench.inputs, "web", shards=shards, docs=documents)


def datatrove(job: str, folder: Path, out: Path) -> Baseline:
    """`job` is verdicts, quality, minhash, tokenize or chain, and `out` must not exist yet."""
    print(f"Running datatrove's {job}...", file=sys.stderr, flush=True)
    told = json.loads(run([_PEERS, _BASELINE, job, folder, out]).output.splitlines()[-1])
    return Baseline(float(told["seconds"]), int(told["rows"]))
