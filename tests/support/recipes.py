"""Recipes as files, over the generated upstream of `tests.support.stores`."""

import json

import pytest

import shardwell
from tests.support.stores import DOLMA


def step(use, **keys):
    return {"use": use, **keys}


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def write_recipe(folder, name, *steps, source=DOLMA, **top):
    lines = [f"{key} = {_toml(value)}" for key, value in {"name": name, "from": source, **top}.items()]
    for one in steps:
        lines += ["[[step]]", *(f"{key} = {_toml(value)}" for key, value in one.items())]
    path = folder / f"{name}.toml"
    path.write_text("\n".join(lines) + "\n")
    return path


def sync(path, **options):
    return shardwell.sync(str(path), inline=True, **options)


def column(ref, name="id", split=None):
    return shardwell.open(ref).to_arrow(split).to_table(columns=[name])[name].to_pylist()


@pytest.fixture
def recipe(tmp_path):
    return lambda name, *steps, **top: write_recipe(tmp_path, name, *steps, **top)


@pytest.fixture
def source(upstream):
    """The upstream, with its shards a, b and c in the store."""
    upstream.sync()
    upstream.downloaded()
    return upstream
