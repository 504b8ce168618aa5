"""A small generated corpus in upstream's layout, for the demo and for tests. No part of it is real.

Signals that count something are computed from the text, roughly as upstream does. Those that come
from a model are drawn at random, higher for articles than for junk.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardwell.datasets.redpajama.configs import Config, parse_config
from shardwell.datasets.redpajama.prose import STOP_WORDS, TOPICS, page

_BUCKETS = ("head", "middle", "tail")
_COPIES = 0.15
_SITES = ("daily", "notes", "forum", "review", "weekly", "shop", "club", "wiki")


def write_mirror(
    root: Path, config: str = "sample", shards: int = 4, documents: int = 50, seed: int = 0
) -> list[str]:
    """Write a mirror with `documents` in each shard, and give the shards' tags.

    A shard depends only on its tag and the seed, so asking for more shards leaves the others as they are.
    """
    chosen = parse_config(config)
    buckets = chosen.partition.split("-")
    listings: dict[str, list[str]] = {snapshot: [] for snapshot in chosen.snapshots}
    for index in range(shards):
        snapshot = chosen.snapshots[-1 - index % len(chosen.snapshots)]
        number, bucket = divmod(len(listings[snapshot]), len(buckets))
        tag = f"{snapshot}/{number:04}/{chosen.language}_{buckets[bucket]}"
        listings[snapshot].append(tag)
        _write_shard(root, chosen, tag, documents, Random(f"{seed}/{tag}"))
    for snapshot, tags in listings.items():
        _create(root / chosen.listing(snapshot)).write_text("".join(f"{tag}\n" for tag in tags))
    return [tag for tags in listings.values() for tag in tags]


def _write_shard(root: Path, config: Config, tag: str, count: int, rng: Random) -> None:
    pages: list[tuple[str, str, str]] = []
    for _ in range(count):
        topic = rng.choice(TOPICS)
        pages.append(rng.choice(pages) if pages and rng.random() < _COPIES else (topic, *page(rng, topic)))
    documents = [_document(rng, tag, *each) for each in pages]
    paths = {role: _create(root / path) for role, path in config.files(tag).items()}
    _write_lines(paths["documents"], documents, ensure_ascii=False)
    if not config.has_signals:
        return
    signals = (_signals(rng, tag, row, documents[row], pages[row][1]) for row in range(count))
    _write_lines(paths["signals"], signals, separators=(",", ":"))
    first: dict[str, int] = {}
    copies = [row for row, each in enumerate(documents) if first.setdefault(each["digest"], row) != row]
    columns = {
        "shard_id": [f"{tag}.json.gz"] * len(copies),
        "doc_id": [f"{tag}.json.gz/{row}" for row in copies],
        "digest": [documents[row]["digest"].removeprefix("sha1:") for row in copies],
    }
    pq.write_table(pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string()))), paths["duplicates"])


def _create(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_lines(path: Path, rows: Iterable[dict[str, Any]], **style: Any) -> None:
    text = "".join(json.dumps(row, **style) + "\n" for row in rows)
    path.write_bytes(gzip.compress(text.encode(), 4, mtime=0))


def _document(rng: Random, tag: str, topic: str, kind: str, text: str) -> dict[str, Any]:
    snapshot, _, name = tag.split("/")
    language, bucket = name.split("_")
    lines = text.split("\n")
    domain = f"{topic}-{_SITES[min(int(rng.expovariate(0.6)), len(_SITES) - 1)]}.example"
    clock = f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"
    typical = (180 + 170 * _BUCKETS.index(bucket)) * (1 if kind == "article" else 1.5)
    return {
        "url": f"https://{domain}/{rng.randrange(100_000)}/{lines[0].lower().replace(' ', '-')}",
        "date_download": f"{snapshot[:4]}-{1 + int(snapshot[5:]) // 5:02}-{rng.randint(10, 28)}T{clock}Z",
        "digest": "sha1:" + base64.b32encode(hashlib.sha1(text.encode()).digest()).decode(),
        "length": len(text),
        "nlines": len(lines),
        "source_domain": domain,
        "title": lines[0],
        "raw_content": text,
        "cc_segment": f"generated/{snapshot}",
        "original_nlines": len(lines) + rng.randint(5, 90),
        "original_length": len(text) + rng.randint(100, 3000),
        "line_ids": list(range(len(lines))),
        "language": language,
        "language_score": round(rng.betavariate(14, 1.3), 2),
        "perplexity": round(typical * rng.lognormvariate(0, 0.3), 1),
        "bucket": bucket,
    }


def _signals(rng: Random, tag: str, row: int, document: dict[str, Any], kind: str) -> dict[str, Any]:
    text, name = document["raw_content"], f"{tag}.json.gz/{row}"
    copied = ("length", "original_length", "nlines", "original_nlines", "language_score", "perplexity")
    scores = {
        **{f"ccnet_{key}": float(document[key]) for key in copied},
        "ccnet_bucket": float(_BUCKETS.index(document["bucket"])),
        **_counted(text),
        **_modelled(rng, kind, document["language"] == "en"),
    }
    signals = {key: [[0, len(text), _rounded(score)]] for key, score in scores.items()}
    start = 0
    for line in text.splitlines(keepends=True):
        for key, score in _of_line(line.rstrip()).items():
            signals.setdefault(f"rps_lines_{key}", []).append([start, start + len(line), _rounded(score)])
        start += len(line)
    return {
        "id": name,
        "id_int": int.from_bytes(hashlib.sha1(name.encode()).digest()[:8], "little"),
        "metadata": {
            **{key: document[key] for key in ("cc_segment", "url", "source_domain", "language")},
            "cc_net_source": f"{tag}.json.gz",
            "snapshot_id": tag.partition("/")[0],
        },
        "quality_signals": signals,
    }


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 8)


def _counted(text: str) -> dict[str, float | None]:
    lines, raw = text.split("\n"), text.split()
    words = [word.strip(".,!?“”#") for word in text.lower().split()]
    counts, total = Counter(words), len(words)
    scores = {
        "word_count": total,
        "mean_word_length": sum(map(len, words)) / total,
        "num_sentences": float(sum(word[-1] in ".!?" for word in raw)),
        "symbol_to_word_ratio": (text.count("#") + text.count("...")) / total,
        "curly_bracket": (text.count("{") + text.count("}")) / len(text),
        "lorem_ipsum": text.lower().count("lorem ipsum") / len(text),
        "stop_word_fraction": sum(counts[word] for word in STOP_WORDS) / total,
        "unigram_entropy": -sum(count / total * math.log(count / total) for count in counts.values()),
        "frac_unique_words": len(counts) / total,
        "frac_all_caps_words": sum(map(str.isupper, raw)) / total,
        "frac_no_alph_words": sum(count for word, count in counts.items() if not word.isalpha()) / total,
        "frac_lines_end_with_ellipsis": sum(line.endswith("...") for line in lines) / len(lines),
    }
    for n in range(2, 11):
        scores[f"frac_chars_top_{n}gram" if n < 5 else f"frac_chars_dupe_{n}grams"] = _repeated(words, n)
    return {f"rps_doc_{key}": score for key, score in scores.items()}


def _repeated(words: Sequence[str], n: int) -> float:
    """The share of characters in the most common n-gram, or from five words up in any repeated one."""
    grams = list(zip(*(words[offset:] for offset in range(n)), strict=False))
    counts = Counter(grams)
    if len(counts) == len(grams):
        return 0.0
    if n < 5:
        gram, count = counts.most_common(1)[0]
        covered = count * sum(map(len, gram))
    else:
        places = {at + offset for at, gram in enumerate(grams) if counts[gram] > 1 for offset in range(n)}
        covered = sum(len(words[at]) for at in places)
    return min(1.0, covered / sum(map(len, words)))


def _modelled(rng: Random, kind: str, english: bool) -> dict[str, float | None]:
    def quality() -> float:
        return rng.betavariate(2.5, 3) if kind == "article" else rng.betavariate(1.2, 8)

    return {
        "rps_doc_ldnoobw_words": float(rng.random() < (0.4 if kind == "spam" else 0.02)),
        "rps_doc_ut1_blacklist": rng.randint(1, 60) if kind == "spam" and rng.random() < 0.5 else None,
        "rps_doc_ml_wikiref_score": quality() if english else None,
        "rps_doc_ml_palm_score": quality() if english else None,
        "rps_doc_ml_wikipedia_score": None if english else quality(),
        **{
            f"rps_doc_{corpus}_importance{suffix}": 300 * quality() - 200
            for suffix in ("", "_length_correction")
            for corpus in ("books", "openwebtext", "wikipedia")
        },
    }


def _of_line(line: str) -> dict[str, float]:
    return {
        "ending_with_terminal_punctution_mark": float(line[-1] in ".!?”"),  # Upstream's spelling.
        "javascript_counts": float(line.count("javascript")),
        "num_words": line.count(" ") + 1,
        "numerical_chars_fraction": sum(map(line.count, "0123456789")) / len(line),
        "start_with_bulletpoint": float(line[0] == "•"),
        "uppercase_letter_fraction": sum(map(str.isupper, line)) / len(line),
    }
