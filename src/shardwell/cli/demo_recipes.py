"""The demo's recipes, and a tokenizer for them that needs no download."""

from __future__ import annotations

import json
import re
from pathlib import Path

from shardwell.reading.revision import Revision

_CLEAN = """name = "demo-clean"
from = "redpajama/sample"

[[step]]
use = "gopher-repetition"

[[step]]
use = "gopher-quality"

[[step]]
use = "c4"

[[step]]
use = "fineweb-quality"

[[step]]
use = "dedup-near"
"""
_CODE = """name = "demo-code"
from = "redpajama/sample"

[[step]]
use = "where"
expr = "starts_with(source_domain, 'code-')"
"""
_TOKENIZE = """
[[step]]
use = "tokenize"
tokenizer = "tokenizer.json"  # the generated pages' own words. For real text: "openai-community/gpt2"
"""
_PIECE = r" ?[A-Za-z]+|[^A-Za-z]"
_END, _UNKNOWN = "<|endoftext|>", "\ufffd"


def write_recipes(folder: Path, source: Revision, *, tokenize: bool) -> list[Path]:
    recipes = {"clean.toml": _CLEAN}
    if tokenize:
        (folder / "tokenizer.json").write_text(json.dumps(_tokenizer(source)))
        recipes = {"clean.toml": _CLEAN + _TOKENIZE, "code.toml": _CODE + _TOKENIZE}
    for name, text in recipes.items():
        (folder / name).write_text(text)
    return [folder / name for name in recipes]


def _tokenizer(source: Revision) -> dict[str, object]:
    texts = source.to_arrow().to_table(["raw_content"])["raw_content"].to_pylist()
    pieces = sorted({piece for text in texts for piece in re.findall(_PIECE, text)})
    vocabulary = {piece: id for id, piece in enumerate([_END, _UNKNOWN, *pieces])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": _END, "special": True, **flags}],
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": _PIECE},
            "behavior": "Isolated",
            "invert": False,
        },
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": _UNKNOWN},
        "decoder": {"type": "Fuse"},
    }
