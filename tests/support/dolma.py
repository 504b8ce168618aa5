"""A generated mirror in Dolma's layout."""

import gzip
import json
from random import Random

from shardwell.datasets.redpajama.prose import TOPICS, page

SOURCES = {"cc_en_head": "common-crawl", "wiki": "wikipedia", "books": "gutenberg"}


def write_dolma_mirror(root, version="v1_7", shards=4, documents=50, seed=0):
    """Gives the shards' ids. They go round the folders cc_en_head, wiki and books."""
    paths = []
    for index in range(shards):
        folder = list(SOURCES)[index % len(SOURCES)]
        path = f"dolma-{version}/{folder}/{folder}-{index // len(SOURCES):04}.json.gz"
        rng = Random(f"{seed}/{path}")
        text = "".join(json.dumps(_document(rng, SOURCES[folder])) + "\n" for _ in range(documents))
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(gzip.compress(text.encode(), 4, mtime=0))
        paths.append(path)
    (root / "urls").mkdir(parents=True, exist_ok=True)
    (root / f"urls/{version}.txt").write_text("".join(f"https://olmo-data.org/{path}\n" for path in paths))
    return paths


def _document(rng, source):
    topic = rng.choice(TOPICS)
    return {
        "id": f"{rng.getrandbits(160):040x}",
        "text": page(rng, topic)[1],
        "source": source,
        "added": "2023-04-10T10:00:00.000Z",
        "created": f"20{rng.randint(10, 22)}-0{rng.randint(1, 9)}-{rng.randint(10, 28)}T00:00:00Z",
        "metadata": {"url": f"https://{topic}.example/{rng.randrange(100_000)}"},
    }
