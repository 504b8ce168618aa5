"""The same repositories through `datasets.load_dataset` and through a sync."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pytest

import shardwell
from tests.support.hub_files import card, csv, jsonl, parquet, rows, stored

CHAT = [
    {
        "messages": [{"role": "user", "content": f"¿{n}?"}, {"role": "assistant", "content": "42"}],
        "meta": {"n": n},
    }
    for n in range(3)
]


def lines(*paths):
    return {path: jsonl(rows(path)) for path in paths}


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


REPOSITORIES = {
    "numbered": {
        f"data/{name}.parquet": parquet(rows(name))
        for name in ("train-00000-of-00002", "train-00001-of-00002", "test_sft-00000-of-00001-a1b2", "other")
    },
    "dotted": {"data/train.clean.100-00000-of-00001.parquet": parquet(rows("a"))},
    "folders": lines(
        "train/test.jsonl", "x/dev_1/a.jsonl", "my-eval/a.jsonl", "contest/a.jsonl", "val.jsonl"
    ),
    "names": lines("b_train.jsonl", "train2.jsonl", "x/valid.jsonl", "x/my-testing-1.jsonl", "latest.jsonl"),
    "plain": lines("b.jsonl", "a/z.jsonl", "a b#1%.jsonl", "a.jsonl", ".x/c.jsonl", "__old__/d.jsonl")
    | {"dataset_info.json": "{}", "LICENSE": "Free.", "notes.txt": "Not data.", ".gitattributes": "*.gz lfs"},
    "c4": {"en/c4-train.00000-of-01024.json.gz": gzip.compress(jsonl(rows("a")))},
    "chat": {"train.jsonl": jsonl(CHAT)},
    "chat-parquet": {"train.parquet": parquet(CHAT)},
    "array": {"alpaca.json": json.dumps(rows("a"), indent=2)},
    "sparse": {
        "train.jsonl": jsonl([{"a": 1, "b": "x"}, {"a": 2}]),
        "test.jsonl": jsonl([{"a": 3, "b": None}]),
    },
    "table": {"train.csv": csv(rows("a", day="2024-01-02")), "test.csv": csv(rows("b", day="2024-01-03"))},
    "words": {"train.csv": "question,answer\nwho,me\nwhen,now\n"},
    "prose": {"train.csv": "text\nFirst; second\nThird; fourth\n"},
    "tabs": {"dev.tsv": csv(rows("a"), "\t")},
    "text": {"wiki.train.txt": "One, two.\nThree, four.\n", "wiki.test.txt": "Five, six.\n"},
    "hive": {f"data/day={day}/part.parquet": parquet(rows(day)) for day in (1, 2)},
    "zip": {"train.zip": zipped(lines("in/a.jsonl", "in/b.jsonl"))},
    "zip-sep": {
        "a.zip": zipped({"a.csv": "1|x,y\n2|z,w\n"}),
        "README.md": card(
            configs=[{"config_name": "only", "data_files": "a.zip", "sep": "|", "names": ["n", "s"]}]
        ),
    },
    "configs": lines(
        "en/z.jsonl", "en/a.jsonl", "en/held.jsonl", "de/train.jsonl", "de/test.jsonl", "c#/a.jsonl"
    )
    | {
        "README.md": card(
            configs=[
                {
                    "config_name": "en",
                    "default": True,
                    "data_files": [
                        {"split": "train", "path": ["en/z.jsonl", "en/a*"]},
                        {"split": "holdout", "path": "en/held.jsonl"},
                        {"split": "again", "path": "en/a.jsonl"},
                    ],
                },
                {"config_name": "de", "data_dir": "de"},
                {"config_name": "both", "data_files": ["de/*", "**/a.jsonl"]},
                {"config_name": "c#", "data_dir": "c#", "data_files": "*.jsonl"},
            ]
        )
    },
    "sep": {
        "a.csv": "1|x,y\n2|z,w\n",
        "README.md": card(
            configs=[{"config_name": "only", "data_files": "a.csv", "sep": "|", "names": ["n", "s"]}]
        ),
    },
    "field": {
        "a.json": json.dumps({"other": [{"x": 1}] * 9, "data": rows("a")}),
        "README.md": card(configs=[{"config_name": "default", "data_files": "a.json", "field": "data"}]),
    },
    "documents": {
        "a.txt": "One.\n\nTwo.",
        "README.md": card(
            configs=[{"config_name": "default", "data_files": "*.txt", "sample_by": "document"}]
        ),
    },
    "features": {
        "a.csv": "zip,price\n10115,3\n80331,4\n",
        "README.md": card(
            dataset_info={
                "features": [{"name": "zip", "dtype": "string"}, {"name": "price", "dtype": "float32"}]
            }
        ),
    },
}
NAMES = [*REPOSITORIES, "configs/de", "configs/both", "configs/c#"]

ORACLE = """
import json, sys

def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"The oracle asked for {arguments[0]}.")

sys.addaudithook(only_loopback)
import datasets
datasets.config.USE_PARQUET_EXPORT = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Of other hosts.
datasets.disable_progress_bars()
found = {}
for name in sys.argv[1:]:
    repository, _, config = name.partition("/")
    splits = datasets.load_dataset(f"acme/{repository}", config or None)
    found[name] = {split: rows.to_list() for split, rows in splits.items()}
print(json.dumps(found))
"""


@pytest.mark.slow
def test_rows_and_splits_are_those_of_datasets(hub):
    hub.page = 4
    for name, files in REPOSITORIES.items():
        hub.commit(f"acme/{name}", files)
    oracle = subprocess.run([sys.executable, "-c", ORACLE, *NAMES], capture_output=True, text=True)
    assert oracle.returncode == 0, oracle.stderr[-3000:]
    expected = json.loads(oracle.stdout)
    for name in NAMES:
        shardwell.sync(f"hf:acme/{name}", inline=True)
    for name in NAMES:
        assert stored(f"hf:acme/{name}") == expected[name], name
