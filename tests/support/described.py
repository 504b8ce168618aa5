"""Small declared datasets whose revisions are described, compared and reported on."""

import json

from markdown_it import MarkdownIt

from shardwell.reading.refs import find_commit
from tests.support.declarations import sync, write

MARKUP = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "a | b `c` **d** ~~e~~",
    "![f](http://x.example/g) [h](javascript:i)",
    "\x1b[2J\x1b]0;j\x07\x9b\u202e",
    "k\n\n# l\n```\n- m",
    "{{ 7*7 }} &amp; </style>",
)
"""What would be obeyed, if it were not kept as text."""

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def publish(folder, shards, columns, about=None, **options):
    """Sync `things` from lists of rows, by shard name. Shards that are not named stay as they are."""
    for name, rows in shards.items():
        write(folder / f"{name}.jsonl", rows)
    top = {"name": "things", "format": "jsonl", **(about or {})}
    text = f'{_toml(top)}[files]\ntrain = "*.jsonl"\n[columns]\n{_toml(columns)}'
    return find_commit(sync(write(folder / "things.toml", text), **options).ref)


def publish_markup(folder):
    """Two revisions, with `MARKUP` in values, names, the static info, a rejected line and a failure."""
    every = " ".join(MARKUP)
    name = "<b>|`x`"
    about = {"description": every, "citation": every, "license": every, "homepage": "javascript:alert(1)"}
    budgets = {"max_failed_shards": "1", "max_rejected_rows": "1"}
    columns = {"value": "string", name: "string"}
    publish(folder, {"a": [{"value": "plain", name: "plain"}] * 50}, columns, **budgets)
    rows = "".join(json.dumps({"value": text, name: MARKUP[4]}) + "\n" for text in MARKUP) * 30
    shards = {"<i>|`y`": rows + "<script>alert(2)\x1b[2J\n", "<u>|`z`": "<script>alert(3)\n"}
    return publish(folder, shards, columns, about, **budgets)


def markdown_parts(text):
    """The kinds of markup that a renderer finds, the text that it shows, and the cells of each table row."""
    tokens = _MARKDOWN.parse(text)
    kinds, shown, rows = set(), [], []
    for before, token in zip([None, *tokens], tokens, strict=False):
        kinds |= {token.type, *(child.type for child in token.children or ())}
        shown.append("".join(child.content for child in token.children or [token]))
        if token.type == "tr_open":
            rows.append([])
        elif before and before.type in ("th_open", "td_open"):
            rows[-1].append(shown[-1])
    return kinds, "\n".join(shown), rows


def _toml(values):
    return "".join(f"{json.dumps(key)} = {json.dumps(value)}\n" for key, value in values.items())
