import json
import tomllib

import pytest

from shardwell.cli.main import run


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Drafts `mine.toml`, and gives its keys and the warnings."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, output="mine.toml"):
        assert run(["init", *arguments, "-o", output, "--json"]) == 0
        warnings = json.loads(capsys.readouterr().out)["warnings"]
        return tomllib.loads((tmp_path / output).read_text()) | {"warnings": " ".join(warnings)}

    return call
